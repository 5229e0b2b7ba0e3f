"""From the last rule of differentiation to the form that a person would leave."""

from __future__ import annotations

from chainrule.ir import ops
from chainrule.ir.expr import ONE, Expr, call, calls, has, mul, rewrite, sym, walk
from chainrule.ir.steps import Move
from chainrule.rewrite.deltas import contract
from chainrule.rewrite.forms import arrange, cost, denominators, expand, factor, positive_first
from chainrule.rewrite.merging import merge_sums
from chainrule.rewrite.normal import is_call, normalize
from chainrule.rewrite.powers import merge_powers
from chainrule.rewrite.rational import cancelled
from chainrule.rewrite.recognise import has_exponential, recognise, spelled_out
from chainrule.rewrite.recorder import Recorder
from chainrule.rewrite.terms import Term, sum_of, summands, term_of, terms_of

LARGE = 600  # past this size a formula is tidied, and no nicer form is looked for


def name_functions(recorder: Recorder, softmax: bool = True) -> bool:
    """Write sigmoid, tanh and softmax by name, where that says all that the exponentials did."""
    named = recognise(recorder.line, softmax)
    if named is recorder.line:
        return False
    calls = [part for part in walk(named) if part.op is ops.CALL]
    is_clean = not has_exponential(named) and all(
        _is_squashing(c) or (is_call(c, "ln") and any(map(_is_squashing, walk(c)))) for c in calls
    )
    if not (is_clean or has(named, *ops.ARRAY_FUNCTIONS)):
        return False
    found = dict.fromkeys(c.name for c in calls if _is_squashing(c))
    moves = [Move("recognise", recorder.line, named, _definition(name)) for name in found]
    return recorder.record("recognise", named, moves)


def _is_squashing(e: Expr) -> bool:
    return is_call(e, "sigmoid") or is_call(e, "tanh")


def _definition(name: str) -> tuple[Expr, Expr]:
    u = sym("u")
    up, down = call("e^", u), call("e^", -u)
    return call(name, u), (up - down) / (up + down) if name == "tanh" else spelled_out(call(name, u))


def prepare(recorder: Recorder) -> None:
    """Name spelled-out sigmoids before differentiating, unless the sigmoid itself is the question."""
    formula = recorder.line.args[0]
    if (
        has(formula, ops.DIV, ops.POW)
        and formula.size < LARGE
        and not is_call(recognise(formula, softmax=False), "sigmoid")
    ):
        name_functions(recorder, softmax=False)


def collect(recorder: Recorder) -> None:
    recorder.record("simplify", normalize(recorder.line))
    if recorder.line.free or has(recorder.line, *ops.BINDERS):
        recorder.record("contract deltas", contract(recorder.line))


def shorten(recorder: Recorder) -> None:
    """Take another form only where it is clearly shorter: a student expects to recognise the rule's."""
    line = recorder.line
    if line.op in (ops.SYM, ops.NUM) or cost(line) < 3:
        return
    numerators = sum_of(_with_numerator_expanded(term) for term in terms_of(line))
    if cost(numerators) < cost(line):
        recorder.record("multiply out", numerators)
    line = recorder.line
    divided = [part for part in summands(line) if denominators(part)]
    brackets = [
        base for term in terms_of(line) for base, power in term.factors if base.op is ops.ADD and power > 0
    ]
    if len(divided) > 1 or (divided and brackets) or any(map(denominators, brackets)):
        together = cancelled(line)
        if cost(together) < cost(line):
            recorder.record("common denominator", together)


def _with_numerator_expanded(term: Term) -> Term:
    """The shortest of: as it is, with common factors cancelled, and with the top multiplied out."""
    reduced = term.with_factors(
        (factor(base, partly=False) if base.op is ops.ADD and power == 1 else base, power)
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


def shorten_whole(recorder: Recorder) -> None:
    expanded = expand(recorder.line)
    if cost(expanded) < cost(recorder.line):
        recorder.record(
            "multiply out", positive_first(expanded) if len(summands(expanded)) == 2 else expanded
        )


def _without_sign_over_size(e: Expr) -> Expr:
    """sign(u)/|u| is 1/u, and sign(u)·|u| is u."""
    term = term_of(e) if e.op in (ops.MUL, ops.DIV) else Term()
    for base, power in term.factors:
        size = call("abs", *base.args) if is_call(base, "sign") and power == 1 else None
        if size and (times := term.power_of(size)) % 2 == 1:
            return term.times(base, -1).times(size, -times).times(base.args[0], times).built()
    return e


def _keep_complements(recorder: Recorder) -> bool:
    """σ(1 - σ)(1 - 2σ) keeps its digits where σ is close to 1; multiplied out, it does not."""
    if not calls(recorder.line, "sigmoid", "tanh"):
        return False
    factored = rewrite(
        recorder.line, lambda part: factor(normalize(part), partly=False) if part.op is ops.ADD else part
    )
    term = term_of(factored)
    brackets = [base for base, power in term.factors if base.op is ops.ADD and power > 0]
    complements = [base for base in brackets if _is_complement(base)]
    if complements and factored is not recorder.line:
        shortest = {base: min(base, positive_first(expand(base)), key=cost) for base in brackets}
        recorder.record("factor", term.with_factors((shortest.get(b, b), p) for b, p in term.factors).built())
    return bool(complements) and not denominators(recorder.line)


def _is_complement(e: Expr) -> bool:
    if len(e.args) != 2 or e.args[0] is not ONE or e.args[1].op is not ops.NEG:
        return False
    return all(_is_squashing(base) for base, _ in term_of(e.args[1]).factors)


def polish(recorder: Recorder) -> None:
    if not 1 < recorder.line.size < LARGE:
        return
    if has(recorder.line, *ops.BINDERS) and has_exponential(recorder.line):
        # Each exponential must stand over its own sum before it can be called a softmax.
        apart = expand(recorder.line, has_exponential)
        if not has_exponential(recognise(apart)):
            recorder.record("multiply out", apart)
    if name_functions(recorder):
        recorder.amend(normalize(recorder.line))
    if has(recorder.line, ops.DIV) and has(recorder.line, ops.POW):
        expanded = expand(recorder.line)
        merged = merge_powers(expanded)
        if merged is not expanded and cost(merged) < cost(recorder.line):
            recorder.record("multiply out", merged)
    if calls(recorder.line, "sign"):
        recorder.record("simplify", normalize(rewrite(recorder.line, _without_sign_over_size)))
    if not _keep_complements(recorder):
        shorten_whole(recorder)
        shorten(recorder)
    if name_functions(recorder):
        recorder.amend(normalize(recorder.line))


def take_out_factors(recorder: Recorder) -> None:
    factored = factor(merge_sums(recorder.line))
    if cost(factored) < cost(recorder.line):
        recorder.record("factor", factored)


def set_signs(recorder: Recorder, keep_order: bool = False) -> None:
    if recorder.line.size < LARGE:
        recorder.amend(arrange(recorder.line, keep_order))
