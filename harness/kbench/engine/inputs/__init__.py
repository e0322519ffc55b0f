"""Seeded tensors and guarded buffers."""
