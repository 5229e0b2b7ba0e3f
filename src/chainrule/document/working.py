"""Formulas and steps as blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from chainrule.autodiff.patterns import outside_reductions
from chainrule.document.blocks import (
    Block,
    Inline,
    Math,
    Paragraph,
    Rich,
    Row,
    StepLine,
    Steps,
    all_blocks,
    say,
    series,
)
from chainrule.document.subject import Subject
from chainrule.ir import ops
from chainrule.ir.expr import Expr, sym, walk
from chainrule.ir.indices import Shape
from chainrule.ir.steps import Move, Step
from chainrule.ir.system import Variable
from chainrule.printing.breaking import Piece, elided, pieces, width
from chainrule.printing.latex import Style, shape_latex, to_latex
from chainrule.printing.symbols import unmarked

_MOST_MOVES, _MOST_LINES, _WIDEST_IN_PROSE = 3, 60, 36


def math(e: Expr, style: Style) -> Math:
    return Math(to_latex(elided(e), style))


def equality(left: Expr, right: Expr, style: Style) -> Math:
    return Math(f"{math(left, style).latex} = {math(right, style).latex}")


def _looks(parts: Sequence[Piece]) -> list[str]:
    return [unmarked(latex) for latex, _ in parts]


def row(
    left: Expr,
    sides: Iterable[Expr | None],
    style: Style,
    remark: Rich = (),
    sign: str = "=",
    given: int | None = None,
) -> Row:
    """A chain of equalities. A side that would look like the one before it is left out."""
    shown = [pieces(left, style)]
    for side in filter(None, sides):
        if _looks(parts := pieces(side, style)) != _looks(shown[-1]):
            shown.append(parts)
    return Row(shown[0], shown[1:], remark, sign, given)


def shape_math(shape: Shape) -> Inline:
    return Math(shape_latex(shape)) if shape else "scalar"


def shape_words(shape: Shape) -> list[Inline]:
    """A shape that stands without a heading to say that it is one."""
    return say("length {}", shape_math(shape)) if len(shape) == 1 else [shape_math(shape)]


def _is_shaped(shape: Shape) -> list[Inline]:
    return say("has {}" if len(shape) == 1 else "is {}" if shape else "is a {}", shape_words(shape))


def _move_words(move: Move, style: Style) -> list[Inline]:
    if move.law is None:
        is_cited = move.rule in (
            "reuse forward values",
            "substitute gradient",
            "symmetry",
            "use a fact",
            "local derivatives",
        )
        return (
            [equality(move.before, move.after, style)]
            if is_cited and width(move.after) < _WIDEST_IN_PROSE
            else []
        )
    plain = Style(partial=style.partial)
    named = [equality(name, part, style) for name, part in move.bindings if width(part) < _WIDEST_IN_PROSE]
    return [equality(*move.law, plain), *(say(", with {}", series(named)) if named else [])]


def reason(step: Step, style: Style) -> list[Inline]:
    """The rule in words and in general form, and what its letters are here."""
    found: list[Inline] = [step.wording]
    main = [move for move in step.moves if move.rule == step.rule]
    shown = list({tuple(words): words for move in main if (words := _move_words(move, style))}.values())
    for place, words in enumerate(shown[:_MOST_MOVES]):
        repeats = place and words[0] == shown[place - 1][0] and len(words) > 1
        found += [" Likewise" if repeats else " ", *words[bool(repeats) :], "."]
    small = [
        equality(m.before, m.after, style) for m in step.moves if m.rule != step.rule and width(m.before) < 20
    ]
    found += say(" Also, {}.", series(small[:_MOST_MOVES])) if small else []
    found += [" " + note for note in dict.fromkeys([step.note, *(move.note for move in step.moves)]) if note]
    return [part for part in found if part != ""]


def _shape_check(step: Step, subject: Subject) -> list[Inline]:
    known = subject.setting.variables
    arrays: list[Variable] = [
        known[p.name] for p in walk(step.after) if p.op is ops.SYM and p.name in known and known[p.name].shape
    ]
    each = [say("{} {}", math(sym(v.name), subject.style), _is_shaped(v.shape)) for v in arrays[:6]]
    result = _is_shaped(subject.shape)
    return say(" Shapes: {}, so the result {}, as it must.", series(each), result) if each else []


def steps_block(subject: Subject, steps: Sequence[Step] | None = None) -> Steps:
    steps = subject.working.steps if steps is None else steps
    lines = []
    for step in steps if len(steps) <= _MOST_LINES else steps[: _MOST_LINES - 1]:
        words = reason(step, subject.style) + (
            _shape_check(step, subject) if step.rule == "matrix form" else []
        )
        lines.append(StepLine(step.rule, words, pieces(step.after, subject.style), subject.verdict(step)))
    if len(steps) > _MOST_LINES:
        rest = Step("and so on", steps[_MOST_LINES - 1].before, steps[-1].after)
        words = [f"{len(steps) - len(lines)} more steps lead to the result."]
        lines.append(StepLine(rest.rule, words, pieces(rest.after, subject.style), subject.verdict(rest)))
    return Steps(pieces(steps[0].before, subject.style), lines)


def rewrite_blocks(rewrites: Sequence[Step], style: Style, verdict: Callable[[Step], str]) -> list[Block]:
    """Which formulas the code computes in another form, and why."""
    if not rewrites:
        return []
    blocks: list[Block] = [
        Paragraph(["To stay accurate at extreme values, the code computes these in another form."])
    ]
    for step in rewrites[:8]:
        line = StepLine(step.rule, [step.note], pieces(step.after, style), verdict(step))
        blocks.append(Steps(pieces(step.before, style), [line]))
    if len(rewrites) > 8:
        blocks.append(Paragraph([f"There are {len(rewrites) - 8} more such rewrites."], is_aside=True))
    return blocks


def tally(blocks: Sequence[Block]) -> list[Block]:
    """What the verdicts on a page mean, and how many there are of each."""
    counts = Counter(
        line.verdict
        for block in all_blocks(blocks)
        if isinstance(block, Steps)
        for each in block.unfolded()
        for line in each.lines
    )
    meanings = {
        "proved": "proved by computer algebra",
        "tested": "tested in high precision at several points",
        "undecided": "undecided, since no test point could be found",
    }
    parts = [
        f"{counts[verdict]} {'is' if counts[verdict] == 1 else 'are'} {words}"
        for verdict, words in meanings.items()
        if counts[verdict]
    ]
    words = say("Each step here is checked independently of its rule: {}.", series(parts))
    return [Paragraph(words, is_aside=True, is_tally=True)] if parts else []


def along_rows(entry: Expr, indices: Sequence[Expr]) -> list[str]:
    """The vectors that a line in matrix form lays along its first axes, where NumPy would take the last."""
    found = {
        part.name: None
        for part in outside_reductions(entry)
        if part.op is ops.SYM
        and part.args
        and part.args == tuple(indices[: len(part.args)]) != tuple(indices)
    }
    is_outer = not any(part.free.issuperset(indices) for part in outside_reductions(entry))
    return [] if is_outer else list(found)
