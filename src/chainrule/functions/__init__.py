"""The catalogue: everything that is known about each function, in one record."""

from chainrule.functions.catalogue import CATALOGUE, TENSOR_FUNCTIONS, Function, function_of, spelling_of

__all__ = ["CATALOGUE", "TENSOR_FUNCTIONS", "Function", "function_of", "spelling_of"]
