"""Runs tensor regions as machine code: traces their plans into graphs, and keeps the versions."""
