"""The normal form, shapes, the bridge to SymPy, and evaluation in high precision."""
