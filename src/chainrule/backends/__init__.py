"""Equations to source code."""
