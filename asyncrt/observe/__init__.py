"""Observers. They plug into the runtime, which does not import them."""
