"""Runs plans: requests, the interpreter, work queues, batching and observers."""
