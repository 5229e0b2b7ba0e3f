"""A program as a layer for another library, with our backward pass in place of its own."""
