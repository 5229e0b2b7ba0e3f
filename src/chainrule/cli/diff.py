"""examples:
chainrule diff "x^2 sin x"
chainrule diff "x^2 y^3" --wrt x --wrt y --at x=2 --at y=3
chainrule diff "sum((X w - y)^2)" --wrt w --given "X[n,d], w[d], y[n]" -o gradient.html
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from chainrule.api.results import Derivation
from chainrule.cli import options as shared
from chainrule.cli import output
from chainrule.cli.queries import as_read, note_unused, value_lines
from chainrule.cli.terminal import step_lines, text_of
from chainrule.document.subject import formula_subject
from chainrule.printing.text import shape_text
from chainrule.read.tokens import name_of


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("formula", metavar="FORMULA", help="in text, Unicode or LaTeX")
    parser.add_argument(
        "--wrt", action="append", metavar="NAME", help="the variable; give it twice for a second derivative"
    )
    shared.add_values(parser)
    shared.add_given(parser)
    shared.add_json(parser)
    output.add_document(parser)


def run(options: Namespace) -> None:
    values: dict[str, Any] = {}
    if typed := shared.values_of(options):
        from chainrule.numeric.values import by_name

        values = by_name(typed)
    subject = formula_subject(
        options.formula, [*map(name_of, options.wrt)] if options.wrt else None, values, options.given
    )
    result = Derivation(subject)
    if options.json:
        shared.print_json(result.to_dict() | ({"value": subject.at(values)} if values else {}))
    else:
        steps, indices = subject.working.steps, subject.working.indices
        lines = [as_read(subject), "", text_of(steps[0].before, subject), *step_lines(subject, steps), ""]
        entry = (
            f"entry [{','.join(text_of(idx, subject) for idx in indices)}] of "
            if subject.working.matrix is None
            else ""
        )
        lines.append(
            f"Result: {result.text}" + (f"    ({entry}shape {shape_text(subject.shape)})" if indices else "")
        )
        print("\n".join([*lines, *(["", *value_lines([subject], values, options.digits)] if values else [])]))
    for words in subject.notes:
        shared.note(words)
    if values:
        note_unused(subject, values)
    if options.output:
        output.save(result.explain(typed, output.digits_of(options)), options)
