"""Working as data, and the one table that words its rules."""

from __future__ import annotations

from dataclasses import dataclass

from chainrule.ir.expr import Expr
from chainrule.ir.system import Equation


@dataclass(frozen=True)
class Move:
    """One use of a rule at one place in a line."""

    rule: str
    before: Expr
    after: Expr
    law: tuple[Expr, Expr] | None = None  # the rule in general form
    bindings: tuple[tuple[Expr, Expr], ...] = ()  # what the law's u and v are here
    note: str = ""  # a convention or a fact that the move rests on


@dataclass(frozen=True)
class Step:
    """From one whole line to the next. `given` are the definitions that it relies on."""

    rule: str
    before: Expr
    after: Expr
    moves: tuple[Move, ...] = ()
    given: tuple[Equation, ...] = ()
    note: str = ""


WORDING = {
    "constant rule": "A constant has derivative 0.",
    "identity rule": "A variable has derivative 1 with respect to itself.",
    "linear rule": "A constant times the variable has that constant as its derivative.",
    "entry rule": "An entry depends on itself alone: δ is 1 where its two indices agree, and 0 elsewhere.",
    "sum rule": "Differentiate term by term. Constant factors stay, and constant terms drop out.",
    "constant multiple rule": "A constant factor stays in front.",
    "product rule": "Differentiate each factor in turn, keeping the other.",
    "quotient rule": "Both the top and the bottom vary.",
    "reciprocal rule": "Only the bottom varies.",
    "power rule": "Bring the exponent down, and lower it by one.",
    "exponential rule": "Only the exponent varies.",
    "general power rule": "Both the base and the exponent vary.",
    "chain rule": "Differentiate the outer function, then multiply by the derivative of what is inside.",
    "piecewise rule": "Differentiate each branch where it holds.",
    "summation rule": "The derivative of a sum is the sum of the derivatives.",
    "extremum rule": "Only the entry that attains the extreme matters.",
    "determinant rule": "Jacobi's formula: each entry is weighted by the transposed inverse.",
    "inverse rule": "This follows from differentiating A A⁻¹ = I.",
    "definition": "Write out the definition.",
    "recognise": "Call a known function by its name.",
    "simplify": "Multiply the constants, and collect like terms.",
    "multiply out": "Open the brackets, and cancel what can be cancelled.",
    "common denominator": "Bring the terms over one denominator, and cancel.",
    "factor": "Take out the common factor.",
    "contract deltas": "A δ keeps just one term of a sum: the one where its indices agree.",
    "solve deltas": "Solve the δ for one index, which must stay inside its range.",
    "sum over paths": "The chain rule: one term for each quantity that uses this one directly.",
    "local derivatives": "Put in the local derivatives.",
    "reuse forward values": "The forward pass has already computed this.",
    "substitute gradient": "Put in what is known of the gradient upstream.",
    "use a fact": "This sum is known.",
    "symmetry": "A symmetric matrix is its own transpose.",
    "matrix form": "Read the indices off as matrix operations.",
    "stable form": "The same function, in a form that keeps its digits.",
}
