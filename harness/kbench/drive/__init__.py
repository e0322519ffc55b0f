"""Each command's work in the parent process, which starts workers and never imports torch."""
