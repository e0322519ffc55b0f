"""The oracle, the tolerance and the guards."""
