"""Numbers from derivations: at one point in high precision, and on arrays through generated code."""
