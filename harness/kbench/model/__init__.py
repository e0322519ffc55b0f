"""The values that pass between the layers: cases, options, outcomes and rows."""
