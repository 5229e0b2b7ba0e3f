"""Trees in index form as SymPy objects, in SymPy's own functions."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import sympy as sp

from chainrule.algebra.recognise import spelled_out
from chainrule.core.errors import ChainruleError
from chainrule.core.expr import Expr, rewrite
from chainrule.core.indices import size_of
from chainrule.core.limits import roomy
from chainrule.core.system import Variable
from chainrule.functions import function_of
from chainrule.printing.layout import index_letter, names_taken

_CONSTANTS = {"e": sp.E, "pi": sp.pi, "inf": sp.oo}


class MaxOver(sp.Function):
    """The largest value of a formula as an index runs through a range, which SymPy lacks."""


class MinOver(sp.Function):
    """The smallest value of a formula as an index runs through a range."""


@roomy
def to_sympy(
    e: Expr,
    symbols: Mapping[str, Any] | None = None,
    variables: Mapping[str, Variable] | None = None,
    taken: Collection[str] = (),
    real: bool = False,
) -> Any:
    """`symbols` are the caller's own, by name. With `real`, the symbols made here are real."""
    return _Converter(e, symbols or {}, variables or {}, taken, real).convert(e)


class _Converter:
    def __init__(
        self,
        root: Expr,
        symbols: Mapping[str, Any],
        variables: Mapping[str, Variable],
        taken: Collection[str],
        real: bool,
    ) -> None:
        self.symbols, self.variables, self.taken = symbols, variables, names_taken(root, taken)
        self.assumptions = {"real": True} if real else {}
        self.done: dict[Expr, Any] = {}

    def convert(self, e: Expr) -> Any:
        if e not in self.done:
            self.done[e] = getattr(self, "_" + e.op)(e)
        return self.done[e]

    def each(self, parts: tuple[Expr, ...]) -> list[Any]:
        return [self.convert(part) for part in parts]

    def _num(self, e: Expr) -> Any:
        return sp.Rational(e.data.numerator, e.data.denominator)

    def _const(self, e: Expr) -> Any:
        return _CONSTANTS[e.data]

    def _size(self, e: Expr) -> Any:
        return self.symbols.get(e.data, sp.Symbol(e.data, integer=True, positive=True))

    def _idx(self, e: Expr) -> Any:
        return sp.Symbol(index_letter(e, self.taken), integer=True)

    def _sym(self, e: Expr) -> Any:
        own, subscripts = self.symbols.get(e.data), self.each(e.args)
        if own is None:
            own = sp.IndexedBase(e.data) if subscripts else sp.Symbol(e.data, **self.assumptions)
        return own[tuple(subscripts)] if subscripts else own

    def _add(self, e: Expr) -> Any:
        return sp.Add(*self.each(e.args))

    def _mul(self, e: Expr) -> Any:
        return sp.Mul(*self.each(e.args))

    def _neg(self, e: Expr) -> Any:
        return -self.convert(e.args[0])

    def _div(self, e: Expr) -> Any:
        return self.convert(e.args[0]) / self.convert(e.args[1])

    def _pow(self, e: Expr) -> Any:
        base, exponent = self.each(e.args)
        if base.is_Rational and exponent.is_Rational:
            if abs(exponent) > 10_000:
                return sp.Pow(base, exponent, evaluate=False)
            if base < 0 and exponent.q % 2:
                return (-1) ** exponent.p * (-base) ** exponent
        return sp.Pow(base, exponent, evaluate=not (base.is_number and exponent.is_Pow))

    def _call(self, e: Expr) -> Any:
        function = function_of(e.data)
        if function.name == "factorial":
            argument = self.convert(e.args[0])
            return sp.factorial(argument, evaluate=not (argument.is_Integer and argument > 1000))
        return (
            getattr(sp, function.sympy)(*self.each(e.args))
            if function.sympy
            else self.convert(spelled_out(e))
        )

    def _fn(self, e: Expr) -> Any:
        name, orders = e.data
        function, args = self.symbols.get(name + "()", sp.Function(name)), self.each(e.args)
        if not any(orders):
            return function(*args)
        plain = all(arg.is_Symbol for arg in args) and len(set(args)) == len(args)
        slots = args if plain else [sp.Dummy("u") for _ in args]
        derivative = sp.Derivative(
            function(*slots), *[(s, n) for s, n in zip(slots, orders, strict=True) if n]
        )
        return derivative if plain else sp.Subs(derivative, slots, args)

    def _cmp(self, e: Expr) -> Any:
        return sp.Rel(*self.each(e.args), e.data)

    def _and(self, e: Expr) -> Any:
        return sp.And(*self.each(e.args))

    def _or(self, e: Expr) -> Any:
        return sp.Or(*self.each(e.args))

    def _where(self, e: Expr) -> Any:
        condition, then, otherwise = self.each(e.args)
        return sp.Piecewise((then, condition), (otherwise, True))

    def _delta(self, e: Expr) -> Any:
        return sp.KroneckerDelta(*self.each(e.args))

    def _bind(self, e: Expr) -> Any:
        if e.data == "logsumexp":
            return self.convert(spelled_out(e))
        body, indices = self.convert(e.args[0]), self.each(e.args[1:])
        sizes = [self.convert(size_of(idx)) for idx in e.args[1:]]
        if e.data == "array":
            if e.args[0].op == "sym" and e.args[0].args == e.args[1:]:
                own = self.symbols.get(e.args[0].data)
                return own if getattr(own, "is_Matrix", False) else sp.MatrixSymbol(e.args[0].data, *sizes)
            return sp.FunctionMatrix(*sizes, sp.Lambda(tuple(indices), body))
        limits = [sp.Tuple(idx, 0, size - 1) for idx, size in zip(indices, sizes, strict=True)]
        return {"sum": sp.Sum, "max": MaxOver, "min": MinOver}[e.data](body, *limits)

    def _entry(self, e: Expr) -> Any:
        if e.data not in ("inv", "det"):
            return self.convert(spelled_out(e))
        matrix, *subscripts = self.each(e.args)
        if e.data == "det":
            return sp.Determinant(matrix)
        return sp.matrices.expressions.matexpr.MatrixElement(sp.Inverse(matrix), *subscripts)

    def _diff(self, e: Expr) -> Any:
        return sp.Derivative(*self.each(e.args))

    def _integral(self, e: Expr) -> Any:
        integrand, variable, *bounds = self.each(e.args)
        return sp.Integral(integrand, (variable, *bounds))


@roomy
def matrix_to_sympy(written: Expr, symbols: Mapping[str, Any], variables: Mapping[str, Variable]) -> Any:
    """A formula of products, transposes, inverses, traces and determinants as a matrix expression.

    Returns None for any other, whose SymPy form is then an entry's. Vectors are columns.
    """
    scalar = _Converter(written, symbols, variables, (), False)

    def convert(e: Expr) -> Any:
        if e.op == "sym" and (shape := variables[e.data].shape if e.data in variables else ()):
            own = symbols.get(e.data)
            if len(shape) > 2 or isinstance(own, sp.IndexedBase):
                raise TypeError
            return own if own is not None else sp.MatrixSymbol(e.data, *[*scalar.each(shape), 1][:2])
        if e.op == "axis":
            raise TypeError
        args = [convert(arg) for arg in e.args]
        if e.op == "tensor":
            return _MATRIX_FUNCTIONS[e.data](*args)
        if not any(arg.is_Matrix for arg in args):
            scalar.done.update(zip(e.args, args, strict=True))
            return scalar.convert(e)
        return _matrix_operation(e, args)

    try:
        return convert(rewrite(written, lambda part: part.args[0] if part.op == "group" else part))
    except (TypeError, KeyError, ValueError, ChainruleError):
        return None


_MATRIX_FUNCTIONS = {
    "inv": sp.Inverse, "det": sp.Determinant, "tr": sp.Trace, "eye": sp.Identity,
    "outer": lambda a, b: a * b.T,
}  # fmt: skip


def _matrix_operation(e: Expr, args: list[Any]) -> Any:
    first = args[0]
    if e.op == "matmul" or (e.op == "mul" and e.data != "⊙"):
        result = sp.MatMul(*args).doit(deep=False)
        return sp.Trace(result) if e.op == "matmul" and result.shape == (1, 1) else result
    if e.op == "div" and not args[1].is_Matrix:
        return first / args[1]
    operations = {
        "add": lambda: sp.MatAdd(*args),
        "neg": lambda: -first,
        "transpose": lambda: first.T,
        "mul": lambda: sp.HadamardProduct(*args),
    }
    if e.op in ("add", "mul") and not all(arg.is_Matrix and arg.shape == first.shape for arg in args):
        raise TypeError
    return operations[e.op]()
