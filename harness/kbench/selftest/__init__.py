"""`kbench doctor --self-test`: proof, on this machine, that the timer and the guards work."""
