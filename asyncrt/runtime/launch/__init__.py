"""Runs a step away from the inline work: in a task, on a thread or in a batch, with its options."""
