"""Recurrences and a Llama block: the time to derive, and how running grows with the number of steps.

Run it with: python benchmarks/recurrences.py
"""

import tempfile
from pathlib import Path

import numpy as np
from timing import duration, once, peak, race, report

import chainrule as cr


def running():
    function = cr.Model.load("rnn").compile()
    runs = {T: lambda T=T: function(x=np.ones((T, 2)), y=np.ones(T)) for T in (10_000, 100_000)}
    times = race(runs, rounds=3)
    growth = times[100_000] / times[10_000], peak(runs[100_000]) / peak(runs[10_000])
    measured = f"{duration(times[100_000])}; {growth[0]:.1f} times the time, {growth[1]:.1f} the memory"
    report("An RNN over 100,000 steps, against 10,000", measured, "linear", max(growth) < 13)


def deriving():
    seconds = once(lambda: cr.Model.load("llama").compile())
    report("The Llama block: derive and compile", duration(seconds), "under 2 s", seconds < 2)
    with tempfile.TemporaryDirectory() as folder:
        seconds = once(lambda: cr.Model.load("llama").explain().save(Path(folder, "llama.html")))
    report("The Llama block: its verified document", duration(seconds), "under 20 s", seconds < 20)


if __name__ == "__main__":
    deriving()
    running()
