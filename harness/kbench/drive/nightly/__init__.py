"""`kbench nightly`: `measure` runs each shard of a night, and `record` keeps and judges them."""
