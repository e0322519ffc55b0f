"""Results as a table, Markdown, CSV or HTML."""
