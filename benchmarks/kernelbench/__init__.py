"""KernelBench's 250 problems, scaled down, with right and wrong solutions."""
