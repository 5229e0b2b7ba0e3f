"""The numba back end: a program as statements, fused into nests of loops, compiled to vector code."""
