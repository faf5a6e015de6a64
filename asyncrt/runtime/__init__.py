"""Runs plans. `core/` says what they mean, `launch/` starts slow steps, the rest admits calls."""
