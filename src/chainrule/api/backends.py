"""A backward pass as a function to call, or as source code, for each back end."""

from __future__ import annotations

from collections.abc import Sequence

from chainrule.codegen.module import NumpyModule
from chainrule.core.errors import ChainruleError
from chainrule.derive.backprop import Backward
from chainrule.numeric.compiled import Compiled, gradient_program


def compiled(backward: Backward, wrt: Sequence[str] | None, backend: str) -> Compiled:
    if backend != "numpy":
        raise ChainruleError(f"There is no back end called {backend}.", "Use numpy.")
    program = gradient_program(backward, wrt)
    return Compiled(program, backward.system, list(backward.equations.values()))


def source_code(backward: Backward, wrt: Sequence[str] | None, target: str) -> str:
    if target != "numpy":
        raise ChainruleError(f"There is no target called {target}.", "Use numpy.")
    return NumpyModule(gradient_program(backward, wrt)).source()
