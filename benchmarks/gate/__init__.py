"""How often the gate is right, on honest and wrong kernels for ops that kbench does not ship."""
