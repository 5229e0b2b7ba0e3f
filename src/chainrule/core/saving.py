"""Writing files so that a failure leaves what was there."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from chainrule.core.errors import ChainruleError


def write_files(files: Mapping[Path, bytes]) -> None:
    """Write each beside its place first, and only then move them all in."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in files.items():
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            drafts[target] = target.with_name(f".{target.name}.{os.urandom(4).hex()}.part")
            drafts[target].write_bytes(content)
        for target, draft in drafts.items():
            draft.replace(target)
    except OSError as error:
        raise ChainruleError(f"Cannot write {path}: {error.strerror}.", "Choose another path.") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
