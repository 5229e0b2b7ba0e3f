"""The right line, to set beside a wrong one."""

from __future__ import annotations

from chainrule.algebra.forms import arrange, expand
from chainrule.algebra.lift import lift
from chainrule.algebra.normal import tidy
from chainrule.algebra.point import to_float
from chainrule.checking.chains import Chain, Term
from chainrule.checking.equality import Comparer
from chainrule.checking.integrals import without_conditions
from chainrule.checking.samples import NoValueError
from chainrule.checking.world import LOCAL, World
from chainrule.core.expr import Expr, add, diff, has, node, rewrite, sym, walk
from chainrule.core.system import unfold
from chainrule.derive.working import resolve
from chainrule.printing.numbers import literal
from chainrule.printing.text import to_text

_MOST_NUMBERS, _SHORT = 36, 24


def gradient_formula(world: World, by: str) -> tuple[Expr, Expr]:
    """The two sides of a gradient's equation, without indices if it has such a form."""
    working = world.names.backward.working(by)
    if working.matrix is None:
        return working.question, working.entry
    return sym(working.question.data), working.matrix


def right_formula(world: World, chain: Chain) -> tuple[Expr, Expr] | None:
    """The first side, and what it comes to. None if there is nothing in it to work out."""
    names, head = world.names, chain.terms[0]
    named = world.resolve(head.body)
    name = named.data if named.op == "sym" else ""
    if name in names.gradients and world.definition(name) and all(arg.op == "idx" for arg in named.args):
        left, right = gradient_formula(world, names.gradients[name])
        is_whole = not left.args and not _has_subscripts(head)
        if names.system.is_scalar:
            right = _in_forward_names(world, right)
        return (head.shown if is_whole else left), right
    if head.body.op == "sym" and (equation := names.equation(name)):
        if equation.written_left is not None and equation.written is not None:
            return equation.written_left, equation.written
        return head.shown, equation.at(named.args)
    if has(head.body, "integral") or not has(head.body, "diff", "fn"):
        return None
    entry = _worked_out(world, head.body, chain.indices)
    whole = None if _has_subscripts(head) else lift(entry, chain.indices)
    return (head.shown, whole) if whole is not None else (head.body, entry)


def _in_forward_names(world: World, e: Expr) -> Expr:
    """With the gradients upstream written out, if that stays short."""
    opened = e
    while opened.size <= _SHORT and (inside := opened.names & world.names.gradients.keys()):
        opened = unfold(opened, {name: world.definition(name) for name in inside}.get)
    return opened if opened.size <= _SHORT else e


def evaluated(comparer: Comparer, chain: Chain, place: int) -> Expr | None:
    """The first side with its integrals worked out or, for plain algebra, the side before multiplied out."""
    if has(chain.terms[0].body, "integral"):
        from chainrule.integration import without_integrals

        question = comparer.world.resolve(chain.terms[0].body)
        is_indefinite = any(part.op == "integral" and len(part.args) == 2 for part in walk(question))
        result = without_conditions(without_integrals(question))
        return result + sym("C") if is_indefinite else result
    before = chain.terms[place - 1]
    if chain.indices or before.misfit or before.body.size > _SHORT or has(before.body, "diff", "integral"):
        return None
    plain = arrange(expand(tidy(before.body)))
    head, other = (comparer.world.resolve(e) for e in (chain.terms[0].body, plain))
    return plain if plain is not before.body and comparer.at_samples(head, other, ()) is True else None


def _has_subscripts(term: Term) -> bool:
    return rewrite(term.shown, lambda part: sym(part.data) if part.op == "sym" else part) is not term.shown


def _worked_out(world: World, e: Expr, indices: tuple[Expr, ...]) -> Expr:
    names = world.names

    def opened(part: Expr) -> Expr:
        """Only the derivatives of written formulas are left, for the engine to present well."""
        if part.op == "fn" and part.data[0] in names.functions and part.data[1] in ((1,), (2,)):
            (x,) = part.args
            if x.op == "sym":
                inner = world.resolve(node("fn", (part.data[0], (0,)), (x,)))
                return diff(inner if part.data[1] == (1,) else diff(inner, x), x)
        if part.op == "fn":
            return world.resolve(part)
        if part.op != "diff":
            return part
        formula, x = part.args
        if (
            part.data == LOCAL
            or formula.names & names.system.definitions.keys()
            or names.target in formula.names
        ):
            return world.spelled(world.resolve(part))
        return diff(world.opened(formula, x.data), x)

    question = rewrite(e, opened)
    if has(question, "diff"):
        return resolve(question, indices, names.variables).entry
    if question.op == "sym" and question.data in names.gradients:
        question = unfold(question, world.definition)
    return arrange(tidy(question)) if question.op == "add" else tidy(question)


def right_number(comparer: Comparer, chain: Chain, term: Term) -> Expr | None:
    """The first side's value, to at least as many decimals as the user wrote."""
    sample, body = comparer.at_model, comparer.world.resolve(chain.terms[0].body)
    decimals = min(12, max([4, *[len(typed.partition(".")[2]) for typed in term.side.digits.values()]]))
    try:
        entries = sample.entries(chain.indices, None)
        values = [sample.value(body, at) for at in entries[:_MOST_NUMBERS]]
    except NoValueError:
        return None
    if len(entries) > _MOST_NUMBERS or any(value is None for value in values):
        return None
    numbers = [literal(to_float(value), decimals) for value in values]
    for idx in reversed(chain.indices):
        count = entries[-1][idx] + 1
        rows = [numbers[start : start + count] for start in range(0, len(numbers), count)]
        numbers = [node("tensor", "array", tuple(row)) for row in rows]
    return numbers[0]


def printable(e: Expr) -> Expr:
    """The printers know no array of numbers, so each becomes one leaf."""

    def rule(part: Expr) -> Expr:
        is_array = part.op == "tensor" and part.data == "array"
        return node("literal", "[" + ", ".join(map(to_text, part.args)) + "]") if is_array else part

    return rewrite(e, rule)


def line_text(world: World, chain: Chain, left: Expr, right: Expr) -> str:
    head, taken = chain.terms[0], world.names.taken
    typed = head.side.text if left is head.shown and not head.side.latex else to_text(printable(left), taken)
    if left.op == "diff" and typed != head.side.text and all(arg.op == "sym" for arg in left.args):
        typed = "/".join("d" + to_text(arg, taken | left.names) for arg in left.args)
    return f"{typed} = {to_text(printable(right), taken | add(left, right).names)}"
