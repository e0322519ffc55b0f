"""Other tools' results as stored runs. What a file does not state stays unknown."""
