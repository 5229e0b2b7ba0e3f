"""examples:
chainrule explain neuron -o neuron.html
chainrule explain neuron --at x1=3 --lr 0.5 --digits 3 -o neuron.tex
chainrule explain neuron --worksheet -o homework.pdf
chainrule explain lesson.md --watch
"""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from chainrule.cli import options as shared
from chainrule.cli import output, params
from chainrule.examples import example_names
from chainrule.ir.errors import ChainruleError, listed, nearest
from chainrule.lessons import Lesson, lesson_names, lesson_path

_POLL_SECONDS = 0.25


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL|LESSON.md",
        help="a .eq file, - for standard input, a lesson, or a bundled example",
    )
    parser.add_argument("--lr", type=float, help="the rate of the update (default: the model's train line)")
    shared.add_wrt(parser)
    shared.add_values(parser)
    params.add_params(parser)
    parser.add_argument(
        "--watch", action="store_true", help="write the document again whenever its source is saved"
    )
    output.add_document(parser)


def run(options: Namespace) -> None:
    from chainrule.document.pages import ending_of, key_path

    source = Path(options.model)
    options.output = options.output or f"{'model' if options.model == '-' else source.stem}.html"
    ending_of(options.output)
    written = [Path(options.output), *([key_path(options.output)] if options.worksheet else [])]
    if source.is_file() and any(path.exists() and path.samefile(source) for path in written):
        raise ChainruleError(
            f"The document would replace its own source, {source}.", "Choose another name after -o."
        )
    known = [*example_names(), *lesson_names()]
    if options.model == source.stem and not source.is_file() and options.model not in ("-", *known):
        remedy = nearest(options.model, known) + f"The examples are {listed(known, 40)}."
        raise ChainruleError(f"There is no file or example called {source}.", remedy)
    if options.watch:
        _watch(options)
    else:
        _build(options, [])


def _build(options: Namespace, files: list[Path]) -> None:
    """Adds each file that the document is made from to `files`, also when it fails."""
    digits = output.digits_of(options)
    if lesson_path(options.model) is None:
        model = params.applied(shared.load_model(options.model), options)
        if model._system.data and model._system.data.path:
            files.append(model._folder / model._system.data.path)
        output.save(model.explain(shared.values_of(options), options.lr, digits, options.wrt), options)
        return
    given = [
        f"--{name}" for name in ("at", "lr", "wrt", "params") if getattr(options, name) not in (None, [])
    ]
    if given:
        raise ChainruleError(f"A lesson takes no {listed(given)}.", "Say it in the lesson's own blocks.")
    lesson = Lesson.load(options.model)
    lesson.files = files
    output.save(lesson.explain(digits), options)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # an editor may remove a file for a moment as it saves
        return None
    return status.st_mtime_ns, status.st_size


def _watch(options: Namespace) -> None:
    """Runs until it is interrupted. A refusal is reported, and leaves the last document as it was."""
    if options.model == "-":
        raise ChainruleError("Standard input cannot be watched.", "Give a file.")
    print(f"Watching {options.model}. Press Ctrl-C to stop.", file=sys.stderr, flush=True)
    while True:
        folder = [Path(options.templates), *Path(options.templates).glob("*.*")] if options.templates else []
        files = [Path(options.model), *folder, *([Path(options.params)] if options.params else [])]
        before = {path: _stamp(path) for path in files}
        try:
            _build(options, files)
        except ChainruleError as error:
            print(f"chainrule: {error}", file=sys.stderr, flush=True)
        stamps = {path: _stamp(path) for path in files} | before
        while all(_stamp(path) == stamp for path, stamp in stamps.items()):
            time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)  # for the editor to finish
