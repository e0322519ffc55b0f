"""Checking and timing callables on tensors. It knows nothing of files or processes."""
