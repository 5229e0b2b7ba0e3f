"""examples:
chainrule extrema "x^3 - 3x + y^2" -o saddle.html
chainrule extrema "sum((X w - y)^2)" --wrt w --given "X[n,d], w[d], y[n]"
chainrule extrema "x y" --subject-to "x + y = 10"
chainrule extrema line_fit
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from chainrule.api.extrema import Extrema, SolvingLine, extrema
from chainrule.cli import options as shared
from chainrule.cli import output
from chainrule.cli.eval import is_model
from chainrule.cli.terminal import faint, number_text, step_lines
from chainrule.printing.text import to_text


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "formula", metavar="FORMULA|MODEL", help="a formula, a .eq file, - or a bundled example"
    )
    for option, metavar, words in (
        ("--wrt", "NAMES", "what to solve for, such as mu,sigma"),
        ("--subject-to", "EQUATION", 'a constraint, such as "x + y = 1"'),
        ("--assume", "INEQUALITY", 'such as "sigma > 0", or "A positive definite"'),
    ):
        parser.add_argument(option, action="append", default=[], metavar=metavar, help=words)
    parser.add_argument(
        "--time-limit", type=float, default=5.0, metavar="SECONDS", help="for the solving (default: 5)"
    )
    shared.add_values(parser)
    shared.add_given(parser)
    shared.add_json(parser)
    output.add_document(parser)


def run(options: Namespace) -> None:
    found = extrema(
        shared.load_model(options.formula) if is_model(options.formula) else options.formula,
        *options.wrt,
        given=options.given,
        subject_to=options.subject_to,
        assume=options.assume,
        values=shared.values_of(options),
        time_limit=options.time_limit,
    )
    if options.json:
        shared.print_json(found.to_dict())
    else:
        print("\n".join([*_working(found, options.detail), "", *_results(found, options.digits)]))
    if options.output:
        output.save(found.explain(output.digits_of(options)), options)


def _working(found: Extrema, detail: str) -> list[str]:
    subject = found._subject
    question, taken = subject.question, subject.style.taken

    def shown(line: SolvingLine) -> list[str]:
        return [f"  {line.text}", faint(f"        {line.rule} ({line.verdict}): {line.explanation}")]

    lines = [" = ".join(to_text(side, taken) for side in sides if side) for sides in question.equations]
    lines += [
        f"subject to {' = '.join(to_text(side, taken) for side in c.args)}" for c, _ in question.constraints
    ]
    lines += shown(found._line(*subject.logarithm)) if subject.logarithm else []
    for gradient in subject.gradients if subject.shows_steps else ():
        lines += ["", *step_lines(gradient, detail)]
    lines += ["", "Set to zero: " + ", ".join(found.conditions)]
    return lines + [words for each in subject.solving for words in shown(found._line(*each))]


def _results(found: Extrema, digits: int | None) -> list[str]:
    subject, lines = found._subject, []
    for point, own in zip(found.points, subject.points, strict=True):
        lines.append(
            point.kind.capitalize() + (f", since {subject.grounds(own)}:" if subject.grounds(own) else ":")
        )
        for name, formula in {**point, **point.multipliers}.items():
            number = [number_text(own.at[name], digits)] if own.at and not own.whole_numbers else []
            lines.append(
                "  "
                + " = ".join(dict.fromkeys([name, formula.text, *number]))
                + "    (multiplier)" * (name not in point)
            )
        lines += [] if point.value is None else [f"  The value there is {number_text(point.value, digits)}."]
        lines += [f"  {note}" for note in point.notes]
    return [*lines, *found.notes, *([f"Newton's update: {found.newton}"] if found.newton else [])]
