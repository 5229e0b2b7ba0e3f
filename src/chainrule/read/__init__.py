"""Notation to trees: text, Unicode, LaTeX, model files and SymPy objects."""
