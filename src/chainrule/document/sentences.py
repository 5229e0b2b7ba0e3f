"""Words with formulas in them, for a page or for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

from chainrule.ir.expr import Expr
from chainrule.ir.names import canonical

Chain = tuple[Expr, ...]  # of equalities


class Sentence(NamedTuple):
    """`words` has a `{}` for each part. A part that is text is a user's, and stays as it is."""

    words: str
    parts: tuple[Expr | Chain | str, ...] = ()
    starts_line: bool = False

    def shown(self, show: Callable[[Expr], str]) -> list[str]:
        """Each part, as text or as LaTeX."""
        chains = [(part,) if isinstance(part, Expr) else part for part in self.parts]
        return [chain if isinstance(chain, str) else " = ".join(map(show, chain)) for chain in chains]

    def text(self, show: Callable[[Expr], str]) -> str:
        return self.words.format(*self.shown(show))


def free_name(wanted: Sequence[str], taken: Collection[str]) -> str:
    """The first of these names that is not in use, or else the first with a number."""
    used = set(map(canonical, taken))
    numbered = (f"{wanted[0]}{number}" for number in count())
    return next(name for name in chain(wanted, numbered) if canonical(name) not in used)


def in_series(clauses: Sequence[Sentence], lead: str = "", end: str = ".") -> Sentence:
    """`a, b and c`."""
    words = [clause.words for clause in clauses]
    joined = " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
    return Sentence(lead + joined + end, tuple(part for clause in clauses for part in clause.parts))


def each_of(parts: Iterable[Expr | Chain], lead: str = "", end: str = ".") -> Sentence:
    return in_series([Sentence("{}", (part,)) for part in dict.fromkeys(parts)], lead, end)
