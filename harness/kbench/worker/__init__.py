"""The processes that import torch, open a device and load kernels from files."""
