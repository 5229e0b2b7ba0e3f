"""Fitting parameters to data with the generated gradient code."""
