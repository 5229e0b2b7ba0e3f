"""examples:
chainrule integrate "x e^x"
chainrule integrate "2x" --from 0 --to 3 -o area.html
chainrule integrate "x^-p" --wrt x --from 1 --to inf --assume "p > 1"
chainrule integrate "normal_pdf(x, mu, sigma)" --density --from mu-sigma --to mu+sigma
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from chainrule.cli import options as shared
from chainrule.cli import output
from chainrule.cli.terminal import faint, number_text, table_text
from chainrule.ir.errors import ChainruleError, listed
from chainrule.ir.names import canonical

if TYPE_CHECKING:
    from chainrule.api.integrals import Integral


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "formula", metavar="FORMULA", help="an integrand or a whole integral, in text, Unicode or LaTeX"
    )
    parser.add_argument("--wrt", metavar="NAME", help="the variable")
    parser.add_argument(
        "--from", dest="lower", metavar="BOUND", help="the lower bound: a formula, such as 0 or -inf"
    )
    parser.add_argument("--to", dest="upper", metavar="BOUND", help="the upper bound")
    parser.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="INEQUALITY",
        help='of a parameter, such as "sigma > 0"',
    )
    parser.add_argument(
        "--density",
        action="store_true",
        help="give a density's total, mean and variance, and the probability between the bounds",
    )
    parser.add_argument(
        "--support", nargs=2, metavar=("LOW", "HIGH"), help="where the density holds (default: everywhere)"
    )
    parser.add_argument(
        "--time-limit",
        type=float,
        default=5.0,
        metavar="SECONDS",
        help="for the search for a closed form (default: 5)",
    )
    shared.add_values(parser)
    shared.add_json(parser)
    output.add_document(parser)


def run(options: Namespace) -> None:
    from chainrule.api.integrals import Integral
    from chainrule.document.integrals import integral_subject
    from chainrule.numeric.values import by_name

    typed = shared.values_of(options)
    values = by_name(typed)
    if options.density or options.support:
        return _run_density(options, typed, values)
    bounds = options.lower, options.upper
    result = Integral(
        integral_subject(options.formula, options.wrt, *bounds, options.assume, options.time_limit, values)
    )
    if options.json:
        shared.print_json(result.to_dict() | ({"value": result.at(typed)} if values else {}))
    else:
        print(
            "\n".join([*_working(result), "", *_summary("Result", result, values, options.digits, must=True)])
        )
    _note_unused([result], values)
    if options.output:
        output.save(result.explain(typed, output.digits_of(options)), options)


def _run_density(options: Namespace, typed: dict[str, Any], values: dict[str, Any]) -> None:
    from chainrule.api.integrals import Density
    from chainrule.document.integrals import density_subject

    subject = density_subject(
        options.formula, options.wrt, options.support, options.assume, options.time_limit, values
    )
    density = Density(subject)
    intervals = [(options.lower, options.upper)] if options.lower or options.upper else []
    results = {"normalisation": density.normalisation}
    if intervals:
        results["probability"] = density.probability(*intervals[0])
    missing = []
    try:
        for name in ("mean", "variance"):
            results[name] = getattr(density, name)
    except ChainruleError as error:
        missing.append(error.cause)
    if options.json:
        known = {
            name: {"value": each.at(typed)}
            for name, each in results.items()
            if values and _has_all(each, values)
        }
        found = {name: each.to_dict() | known.get(name, {}) for name, each in results.items()}
        shared.print_json(density.to_dict() | found)
    else:
        lines = [line for name, each in results.items() for line in (name.capitalize(), *_working(each), "")]
        summary = [
            _summary(name.capitalize(), each, values, options.digits) for name, each in results.items()
        ]
        lines += [part[0] for part in summary] + list(
            dict.fromkeys(line for part in summary for line in part[1:])
        )
        if not subject.distribution.is_normalised:
            lines.append("The total is not 1, so the rest are those of the formula divided by it.")
        print("\n".join(lines + missing))
    _note_unused(list(results.values()), values)
    if options.output:
        output.save(density.explain(typed, output.digits_of(options), intervals), options)


def _working(result: Integral) -> list[str]:
    def steps(each: Integral) -> list[str]:
        lines = []
        for step in each.steps:
            lines += [f"  = {step.text}", faint(f"        {step.rule} ({step.verdict}): {step.explanation}")]
        return lines

    lines = [result._subject.question_text, *steps(result)]
    for each in result.antiderivatives:
        lines += ["", f"where {each._subject.question_text}", *steps(each)]
    return lines


def _has_all(result: Integral, values: dict[str, Any]) -> bool:
    subject = result._subject
    return all(canonical(name) in values for name in subject.numbers.names if name in subject.result.names)


def _summary(
    title: str, result: Integral, values: dict[str, Any], digits: int | None, must: bool = False
) -> list[str]:
    """The result with its value on one line, and then what has to be said of it."""
    import numpy as np

    from chainrule.document.integrals.wording import Wording

    subject, line, table = result._subject, f"{title}: {result.text}", []
    is_definite = bool(subject.solution.problem.bounds)
    line += "" if is_definite else " + " + Wording("").constant(set(subject.style.taken))
    used = {name: values[canonical(name)] for name in subject.numbers.names if canonical(name) in values}
    if used and (must or _has_all(result, values)):
        value = result.at(values)
        if np.ndim(value):
            columns = [np.ravel(column) for column in np.broadcast_arrays(*used.values(), value)]
            rows = [[number_text(cell, digits) for cell in cells] for cells in zip(*columns, strict=True)]
            table = [table_text([*used, title.lower()], rows)]
        else:
            point = ", ".join(f"{name} = {number_text(held)}" for name, held in used.items())
            without = "" if is_definite else ", without the constant"
            line += f"\n  = {number_text(value, digits)} at {point}{without}"
    elif subject.wants_decimal:
        relation = "=" if subject.is_decimal(6 if digits is None else min(digits, 3)) else "≈"
        line += f" {relation} {number_text(result.at({}), digits)}"
    return [line, *table, *result.notes]


def _note_unused(results: list[Integral], values: dict[str, Any]) -> None:
    used = set()
    for subject in (result._subject for result in results):
        problem = subject.solution.problem
        used |= {
            canonical(name) for name in (*problem.parameters, *([] if problem.bounds else [problem.name]))
        }
    if unused := [name for name in values if name not in used]:
        shared.note(f"the result does not depend on {listed(unused)}.")
