"""Passes from IR to IR. The linker runs them, so they serve programs of every source."""
