"""Frozen data and errors: what every other package is written in."""
