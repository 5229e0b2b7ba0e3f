"""Results as one format-free document, and that document in each format."""
