"""Checking a folder that split files are about to be written to."""

from collections.abc import Sequence
from pathlib import Path

from summarize.data.layout import WHOLE, of_folder
from summarize.runtime.errors import UserError


def check_nothing_hidden(out: Path, ours: Sequence[Path]) -> None:
    """Refuse a folder in which another file would compete with ours for a split."""
    if not out.is_dir():
        return
    layout = of_folder(out)
    unread = (
        out / name for split, names in layout.unread.items() if split != WHOLE for name in names
    )
    present = [*(part for parts in layout.parts.values() for part in parts), *unread]
    if other := next((path for path in present if path not in ours), None):
        raise UserError(
            f"{other} is other data, which the new files would hide. Choose another --out."
        )
