"""Every statistic, as pure functions."""
