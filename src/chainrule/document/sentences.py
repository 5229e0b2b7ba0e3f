"""Words with formulas in them, for a page or for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from chainrule.ir.expr import Expr

Chain = tuple[Expr, ...]  # of equalities


class Sentence(NamedTuple):
    """`words` has a `{}` for each part. A part that is text is a user's, and stays as it is."""

    words: str
    parts: tuple[Expr | Chain | str, ...] = ()

    def shown(self, show: Callable[[Expr], str]) -> list[str]:
        """Each part, as text or as LaTeX."""
        chains = [(part,) if isinstance(part, Expr) else part for part in self.parts]
        return [chain if isinstance(chain, str) else " = ".join(map(show, chain)) for chain in chains]

    def text(self, show: Callable[[Expr], str]) -> str:
        return self.words.format(*self.shown(show))


def in_series(clauses: Sequence[Sentence], lead: str = "", end: str = ".") -> Sentence:
    """`a, b and c`."""
    words = [clause.words for clause in clauses]
    joined = " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
    return Sentence(lead + joined + end, tuple(part for clause in clauses for part in clause.parts))


def each_of(parts: Iterable[Expr | Chain], lead: str = "", end: str = ".") -> Sentence:
    return in_series([Sentence("{}", (part,)) for part in dict.fromkeys(parts)], lead, end)
