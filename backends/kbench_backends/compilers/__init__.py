"""Compile reports: what a compiler made of the kernels that a function launches."""
