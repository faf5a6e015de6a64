"""Readers and writers: bytes to `ir.Program` and back."""

BEF_MAGIC = b"\x0b\xef"  # here, so that telling a format apart imports no reader
