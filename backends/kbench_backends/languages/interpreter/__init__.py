"""Triton with no GPU: its real front end and autotuner, over its interpreter with the gaps closed.

docs/triton-without-a-gpu.md says what is emulated.
"""
