"""A run in words, for the terminal and for documents alike."""

from __future__ import annotations

from pathlib import Path

from chainrule.training.record import Record


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def method_words(record: Record) -> str:
    job, options = record.job, record.job.options
    rows = counted(job.data.count, "row") if job.data.arrays else "the model's own values"
    if job.data.arrays and job.data.name != "the data":
        rows += f" of {Path(job.data.name).name}"
    if options.optimizer == "lbfgs":
        words = f"Trained on {rows} by L-BFGS, in {counted(len(record.losses), 'iteration')}."
    else:
        words = f"Trained on {rows} by {job.rule.title} at the rate {options.lr:g}, "
        words += f"for {counted(len(record.losses), 'epoch')}."
        if job.batches > 1:
            each = "one row" if job.batch == 1 else f"a batch of {job.batch:,} rows"
            order = "shuffled in each epoch" if options.shuffle else "in the order given"
            words += f" Each update takes {each}, {order}."
        elif job.data.count > 1:
            words += " Each update takes all rows."
    if record.held:
        words += f" {counted(record.held.count, 'more row')}, chosen at random, "
        words += f"{'is' if record.held.count == 1 else 'are'} held out."
    is_shuffled = options.shuffle and job.batches > 1
    if record.held or is_shuffled or any(v.value is None for v in job.system.parameters):
        words += f" The seed is {options.seed}."
    return words


def spread_out(record: Record, first: int, later: int) -> list[int]:
    """Which marks a table shows: the first few, some at round counts of epochs, and the last."""
    counts = [mark.epoch + 1 for mark in record.marks]
    if len(counts) <= first + later:
        return list(range(len(counts)))
    rest = range(first, len(counts) - 1)
    chosen = [k for k in rest if str(counts[k]).rstrip("0") in ("1", "2", "5")] or list(rest)
    return [*range(first), *chosen[:: max(1, -(-len(chosen) // later))], len(counts) - 1]
