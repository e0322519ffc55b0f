"""The ops on which the rule was shaped."""
