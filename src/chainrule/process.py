"""Settings for a process of our own: the command line's, and the workbench's workers."""

import gc
import sys


def set_up_own_process() -> None:
    # Trees hold no cycles, and the collector would scan them again and again as they grow.
    gc.set_threshold(200_000, 50, 1000)
    sys.setrecursionlimit(15_000)  # for SymPy, on deep formulas
