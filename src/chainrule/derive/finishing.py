"""From the last rule of differentiation to the form that a person would leave."""

from __future__ import annotations

from chainrule.algebra.deltas import contract
from chainrule.algebra.forms import arrange, cost, denominators, expand, factor, positive_first
from chainrule.algebra.merging import merge_sums
from chainrule.algebra.normal import is_call, tidy
from chainrule.algebra.powers import merge_powers
from chainrule.algebra.rational import cancelled
from chainrule.algebra.recognise import has_exponential, recognise, spelled_out
from chainrule.algebra.terms import Term, sum_of, summands, term_of, terms_of
from chainrule.core.expr import ONE, Expr, call, has, mul, rewrite, sym, walk
from chainrule.core.steps import Move
from chainrule.derive.trail import Trail

LARGE = 600  # past this size a formula is tidied, and no nicer form is looked for


def name_functions(trail: Trail, softmax: bool = True) -> bool:
    """Write sigmoid, tanh and softmax by name, where that says all that the exponentials did."""
    named = recognise(trail.line, softmax)
    if named is trail.line:
        return False
    calls = [part for part in walk(named) if part.op == "call"]
    is_clean = not has_exponential(named) and all(
        _is_squashing(c) or (is_call(c, "ln") and any(map(_is_squashing, walk(c)))) for c in calls
    )
    if not (is_clean or has(named, "entry")):
        return False
    found = dict.fromkeys(c.data for c in calls if _is_squashing(c))
    moves = [Move("recognise", trail.line, named, _definition(name)) for name in found]
    return trail.go("recognise", named, moves)


def _is_squashing(e: Expr) -> bool:
    return is_call(e, "sigmoid") or is_call(e, "tanh")


def _definition(name: str) -> tuple[Expr, Expr]:
    u = sym("u")
    up, down = call("e^", u), call("e^", -u)
    return call(name, u), (up - down) / (up + down) if name == "tanh" else spelled_out(call(name, u))


def prepare(trail: Trail) -> None:
    """Name spelled-out sigmoids before differentiating, unless the sigmoid itself is the question."""
    formula = trail.line.args[0]
    if (
        has(formula, "div", "pow")
        and formula.size < LARGE
        and not is_call(recognise(formula, softmax=False), "sigmoid")
    ):
        name_functions(trail, softmax=False)


def collect(trail: Trail) -> None:
    trail.go("simplify", tidy(trail.line))
    if trail.line.free or has(trail.line, "bind"):
        trail.go("contract deltas", contract(trail.line))


def shorten(trail: Trail) -> None:
    """Take another form only where it is clearly shorter: a student expects to recognise the rule's."""
    line = trail.line
    if line.op in ("sym", "num") or cost(line) < 3:
        return
    numerators = sum_of(_with_numerator_expanded(term) for term in terms_of(line))
    if cost(numerators) < cost(line):
        trail.go("multiply out", numerators)
    line = trail.line
    divided = [part for part in summands(line) if denominators(part)]
    brackets = [
        base for term in terms_of(line) for base, power in term.factors if base.op == "add" and power > 0
    ]
    if len(divided) > 1 or (divided and brackets) or any(map(denominators, brackets)):
        together = cancelled(line)
        if cost(together) < cost(line):
            trail.go("common denominator", together)


def _with_numerator_expanded(term: Term) -> Term:
    """The shortest of: as it is, with common factors cancelled, and with the top multiplied out."""
    reduced = term.with_factors(
        (factor(base, partly=False) if base.op == "add" and power == 1 else base, power)
        for base, power in term.factors
    )
    if all(reduced.power_of(base) == power for base, power in term.factors if power < 0):
        reduced = term
    above = reduced.with_factors(f for f in reduced.factors if f[1] > 0).built()
    expanded = positive_first(expand(above))
    forms = [above, expanded, factor(expanded, partly=False)]
    if cost(forms[2]) * 4 > cost(expanded) * 3:
        forms.pop()
    below = Term(1, (f for f in reduced.factors if f[1] < 0), term.decimal)
    return term_of(mul(min(forms, key=cost), below.built()))


def shorten_whole(trail: Trail) -> None:
    expanded = expand(trail.line)
    if cost(expanded) < cost(trail.line):
        trail.go("multiply out", positive_first(expanded) if len(summands(expanded)) == 2 else expanded)


def _without_sign_over_size(e: Expr) -> Expr:
    """sign(u)/|u| is 1/u, and sign(u)·|u| is u."""
    term = term_of(e) if e.op in ("mul", "div") else Term()
    for base, power in term.factors:
        size = call("abs", *base.args) if is_call(base, "sign") and power == 1 else None
        if size and (times := term.power_of(size)) % 2 == 1:
            return term.times(base, -1).times(size, -times).times(base.args[0], times).built()
    return e


def _keep_complements(trail: Trail) -> bool:
    """σ(1 - σ)(1 - 2σ) keeps its digits where σ is close to 1; multiplied out, it does not."""
    if not has(trail.line, "sigmoid", "tanh"):
        return False
    factored = rewrite(
        trail.line, lambda part: factor(tidy(part), partly=False) if part.op == "add" else part
    )
    term = term_of(factored)
    brackets = [base for base, power in term.factors if base.op == "add" and power > 0]
    complements = [base for base in brackets if _is_complement(base)]
    if complements and factored is not trail.line:
        shortest = {base: min(base, positive_first(expand(base)), key=cost) for base in brackets}
        trail.go("factor", term.with_factors((shortest.get(b, b), p) for b, p in term.factors).built())
    return bool(complements) and not denominators(trail.line)


def _is_complement(e: Expr) -> bool:
    if len(e.args) != 2 or e.args[0] is not ONE or e.args[1].op != "neg":
        return False
    return all(_is_squashing(base) for base, _ in term_of(e.args[1]).factors)


def polish(trail: Trail) -> None:
    if not 1 < trail.line.size < LARGE:
        return
    if has(trail.line, "bind") and has_exponential(trail.line):
        # Each exponential must stand over its own sum before it can be called a softmax.
        apart = expand(trail.line, has_exponential)
        if not has_exponential(recognise(apart)):
            trail.go("multiply out", apart)
    if name_functions(trail):
        trail.amend(tidy(trail.line))
    if has(trail.line, "div") and has(trail.line, "pow"):
        expanded = expand(trail.line)
        merged = merge_powers(expanded)
        if merged is not expanded and cost(merged) < cost(trail.line):
            trail.go("multiply out", merged)
    if has(trail.line, "sign"):
        trail.go("simplify", tidy(rewrite(trail.line, _without_sign_over_size)))
    if not _keep_complements(trail):
        shorten_whole(trail)
        shorten(trail)
    if name_functions(trail):
        trail.amend(tidy(trail.line))


def take_out_factors(trail: Trail) -> None:
    factored = factor(merge_sums(trail.line))
    if cost(factored) < cost(trail.line):
        trail.go("factor", factored)


def set_signs(trail: Trail, keep_order: bool = False) -> None:
    if trail.line.size < LARGE:
        trail.amend(arrange(trail.line, keep_order))
