"""Readers and writers: bytes to `ir.Program` and back."""
