"""Trees to text and to LaTeX. Both read back as the same formula."""
