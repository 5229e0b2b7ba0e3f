"""Reading tables as people publish them, down to columns of numbers and of labels."""
