"""Drawing splits by hash, so that neither the seed nor added rows move a pair."""

import numpy as np
from numpy.typing import NDArray

from summarize.data.hints import Grouped
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

_HELD_OUT = 0.1
# Validation uses no more by default, so carving more would only waste training pairs.
_MOST_CARVED = 1000


def divide(data: Grouped, name: str, by: str | None, *, test: bool) -> dict[str, Grouped]:
    """The splits that the rows name, and a drawn one for validation if they name none.

    If they name no split at all, a `test` split is drawn too. `by` is --split-by.
    """
    given, rest = data.marked(), data.only("train", name)
    if "val" in given:
        return given
    rest = rest.kept_together(name)
    rule = f"by a hash of {f'the field {rest.by or by!r}' if rest.by or by else 'the source'}"
    if test and not given:
        found = three_ways(rest, name)
        sizes = ", ".join(f"{len(one.pairs):,} {split}" for split, one in found.items())
        log.info(f"Split {name} about 80/10/10 {rule}: {sizes}.")
        return found
    found = carve(rest, name)
    log.warning(
        f"{name} has no validation split, so {len(found['val'].pairs):,} of its training pairs are "
        f"set aside as one, {rule}."
    )
    return given | found


def three_ways(data: Grouped, name: str) -> dict[str, Grouped]:
    """Split pairs into training, validation and test, about 80/10/10."""
    lot = (data.groups >> 32) / 2**32
    split = np.digitize(lot, [1 - 2 * _HELD_OUT, 1 - _HELD_OUT])
    if data.by and not (split == 2).any():  # Nobody asked for groups, so they cost no test score.
        split[lot == lot.max()] = 2
    return _take(data, split, lot, name)


def carve(data: Grouped, name: str) -> dict[str, Grouped]:
    """Set about a tenth of the training pairs aside for validation."""
    # Other bits than those of `three_ways`, which may have made this training split.
    lot = (data.groups & 0xFFFFFFFF) / 2**32
    split = np.digitize(lot, [1 - min(_HELD_OUT, _MOST_CARVED / len(lot))])
    return {key: pairs for key, pairs in _take(data, split, lot, name).items() if key != "test"}


def one_fold(data: Grouped, fold: int, folds: int, name: str) -> dict[str, Grouped]:
    """Deal the groups into folds in the order of their hashes, and validate on one of those."""
    groups, places = np.unique(data.groups, return_inverse=True)
    if len(groups) < folds:
        raise UserError(
            f"{name} has only {len(groups)} sources, or values of --split-by, to deal into {folds} "
            "folds. Lower --folds."
        )
    held_out = places % folds == fold - 1
    return {"train": data[~held_out], "val": data[held_out]}


def _take(
    data: Grouped, split: NDArray[np.integer], lot: NDArray[np.floating], name: str
) -> dict[str, Grouped]:
    """The pairs of each split, with some moved if training or validation would be empty."""
    if not ((split == 0).any() and (split == 1).any()):
        if (lot == lot[0]).all():
            raise UserError(
                f"{name} has only one source, or one value of --split-by, so it cannot be split. "
                "Add pairs, or name validation pairs with --val-data."
            )
        split[lot == lot.min()] = 0
        if not (split == 1).any():
            rest = lot[split == 0] if (lot[split == 0] > lot.min()).any() else lot
            split[lot == rest.max()] = 1
        log.warning(
            f"{name} is so small that its hashes left training or validation empty, so the nearest "
            "pairs were moved there. They may move back when rows are added."
        )
    return {key: data[split == at] for at, key in enumerate(("train", "val", "test"))}
