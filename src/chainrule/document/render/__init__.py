"""Documents through the templates, which only lay out and escape."""
