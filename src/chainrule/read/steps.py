r"""The steps that a model's equations run over, as a book states them: t = 1, \dots, T."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chainrule.ir import ops
from chainrule.ir.errors import Source
from chainrule.ir.expr import Expr, as_number, node, sym
from chainrule.ir.names import parse_name
from chainrule.read.lines import Line
from chainrule.read.statements import read_statement
from chainrule.read.vocabulary import Vocabulary

_END = r"[\w+\- ]+?"
_DOTS = r"(?:\.{2,3}|…|\\[lc]?dots)"
_SPACE = r"(?:[\s,;&]|\\[,;: ]|\\q?quad|\\forall|∀|\\text\s*\{[a-z ]*\}|\bfor\b)"
_RANGE = re.compile(
    rf"(?:^|{_SPACE})\s*\(?(?P<letter>[a-z])\s*(?:=|\bin\b)\s*(?P<first>{_END})\s*(?:,\s*{_END}\s*)??,?\s*{_DOTS}\s*,?\s*"
    rf"(?P<last>{_END})\s*\)?[\s.,$]*$"
)
_BEFORE = re.compile(rf"{_SPACE}*$")


class Steps(NamedTuple):
    letter: str
    first: Expr
    last: Expr

    @property
    def range(self) -> Expr:
        return node(ops.RANGE, (sym(self.letter), self.first, self.last), "bounds")


def without_steps(lines: Sequence[Line], vocabulary: Vocabulary) -> tuple[list[Line], dict[str, Steps]]:
    """The lines with each such ending blanked, and what the endings say of each letter."""
    kept, found = [], {}
    for line in lines:
        text = line.source.text
        match = _RANGE.search(text) if re.search(_DOTS, text[-60:]) else None
        rest = _BEFORE.sub("", text[: match.start()]) if match else text
        if match is None or rest.count("(") != rest.count(")"):
            kept.append(line)
            continue
        ends = [read_statement(Source(match[end]), vocabulary.copy()).right for end in ("first", "last")]
        found[match["letter"]] = Steps(
            match["letter"], *sorted(ends, key=lambda end: (bool(end.names), as_number(end) or 0))
        )
        source = Source(rest, line.source.line, line.source.file, shown=line.source.shown or text)
        kept += [line._replace(source=source)] if rest.strip() else []
    return kept, found


def stepped(left: Expr, steps: Mapping[str, Steps], vocabulary: Vocabulary) -> Expr:
    """A left side such as h_t or h[t], with the range of its t. h_{t+1} and h_{T+1} become entries too."""
    if left.op is not ops.SYM or not steps:
        return left
    name = parse_name(left.name)
    if not left.args:
        for field in ("sub", "sup"):
            script = getattr(name, field)
            words = set(re.findall(r"[^\W\d_]+", script))
            known = {*steps, *[size for each in steps.values() for size in each.last.names]}
            if words and words <= known and "," not in script:
                subscript = read_statement(Source(script), vocabulary.copy()).right
                left = sym(vocabulary.spelling(name._replace(**{field: ""}).spelled()), subscript)
    return left.with_args(
        [steps[arg.name].range if arg.name in steps and not arg.args else arg for arg in left.args]
    )
