"""The training, validation and test pairs of a run, given or drawn by hash."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Config, TargetList, check_data_settings, flag, parse
from summarize.data.audit import first_copies, first_equal
from summarize.data.corpus.layout import SPLITS, Layout, find
from summarize.data.corpus.negatives import GivenNegatives, read_negatives
from summarize.data.corpus.preferences import check_not_tested
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.split_fields import GroupedPairs
from summarize.data.findings import Finding
from summarize.data.pairs import Pair, Pairs, digest, make_pair
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, quietly, refuse_or_warn, rereading_data

SETTINGS = {"train": "data", "val": "val_data", "test": "test_data"}
_HELD_OUT = 0.1
# Validation uses no more by default, so carving more would only waste training pairs.
_MOST_CARVED = 1000


def load_dataset(
    folder: Any,
    *,
    source_field: str | None = None,
    source_template: str | None = None,
    target_field: str | Sequence[str] | None = None,
    target_list: TargetList | None = None,
    keep_marks: bool = False,
    split_by: str | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    data_config: str | None = None,
    keep_leaks: bool = False,
    infer_splits: bool = True,
) -> tuple[Sequence[Pair], Sequence[Pair], Sequence[Pair]]:
    """Return the training, validation and test pairs that `train` would read, with no cap.

    Texts are stripped. A pair's `references` are all the summaries of its source.
    """
    settings = dict(locals())  # Each keyword is the setting of its name.
    del settings["folder"]
    corpus = Corpus(parse(Config, settings), {"data": folder})
    train, val, test = (
        list(map(make_pair, pairs.sources(), pairs.references()))
        for pairs in map(corpus.split, SPLITS)
    )
    corpus.reader.check_target_fields()
    return train, val, test


@dataclass(frozen=True)
class Splits:
    """The pairs of a run, and the findings from reading them.

    `drawn` numbers the held-out pairs that came from the training data. If the run
    `trains_on_val`, the validation pairs are at the end of `train` too.
    """

    train: Pairs
    val: Pairs
    test: Pairs
    findings: list[Finding] = field(default_factory=list)
    field_names: dict[str, Any] = field(default_factory=dict)
    drawn: dict[str, Any] | None = None
    negatives: GivenNegatives | None = None
    extra: Pairs = field(default_factory=Pairs)
    trains_on_val: bool = False
    group_leaks: dict[str, list[Finding]] = field(default_factory=dict)
    known_hashes: dict[str, dict[str, Any]] | None = None

    @property
    def named(self) -> dict[str, Pairs]:
        names = ("train", "extra", "val", "test")
        return {name: pairs for name in names if (pairs := getattr(self, name))}

    @property
    def scored(self) -> dict[str, Pairs]:
        """The splits to evaluate. One that was trained on is scored only if there is no other."""
        names = ["test"] if self.trains_on_val and self.test else ["val", "test"]
        return {name: pairs for name, pairs in self.named.items() if name in names}

    @cached_property
    def learnt(self) -> Pairs:
        """The training pairs and then the extra ones, as the steps number them."""
        return Pairs.join(self.train, self.extra)

    @cached_property
    def rejected(self) -> list[str]:
        """For each pair that is `learnt`, the summary that its own is preferred to, or ""."""
        return [*self.train.rejected(), *self.extra.rejected()]

    @cached_property
    def hashes(self) -> dict[str, dict[str, Any]]:
        """Each split's size and sha256, by which a run knows its data again."""
        if self.known_hashes:
            return self.known_hashes
        found = {name: {"pairs": len(p), "sha256": digest(p)} for name, p in self.named.items()}
        if ranked := [Pair(str(row), text) for row, text in enumerate(self.rejected) if text]:
            found["rejected"] = {"pairs": len(ranked), "sha256": digest(ranked)}
        return found | ({"negatives": self.negatives.digest} if self.negatives else {})


class Corpus:
    """The data that a run's settings name. A split is read when it is first asked for.

    `objects` has the Python objects that were given as `data`, `val_data` or `test_data`.
    """

    def __init__(
        self, config: Config, objects: Mapping[str, Any] | None = None, reader: Reader | None = None
    ) -> None:
        self._config, self._data = config, config.dataset
        self.reader = reader or Reader(config.reading, group_by=config.reporting.group_by)
        named = {s: (objects or {}).get(n, getattr(self._data, n)) for s, n in SETTINGS.items()}
        self._named = {split: data for split, data in named.items() if data is not None}
        self._given: dict[str, GroupedPairs] = {}
        if "train" not in self._named:
            raise UserError("No data was named. Pass --data PATH, or --data sample to try it out.")

    def load(self) -> Splits:
        """Read the pairs that a training run uses."""
        data, reader, no_test = self._data, self.reader, self._config.output.no_test
        check_data_settings(data)
        train = first(self.split("train"), data.max_train_samples, "train")
        val = first(self.split("val"), data.max_val_samples, "val")
        if data.train_on_val and (all_val := self._held_out("val")):
            more = self._without_leaks(all_val, "validation pairs", may_be_empty=True)
            train = Pairs.join(train, more)
        extra = self._without_leaks(self._extra, "extra training pairs") if self._extra else Pairs()
        test = Pairs()
        if not no_test:
            test = first(self.split("test"), data.max_test_samples, "test")
            if not test:
                why = "its pairs are trained on" if data.train_on_val else "it chooses the model"
                log.warning(
                    f"{self._layout.name} gives no test split, so there will be no test score. The "
                    f"validation score is too kind, since {why}. Add --test-data FILE."
                )
            reader.check_target_fields()
        scored = {"val": val, "test": test} if test else {"val": val}
        reader.labels.check(scored)
        negatives = None
        if self._config.methods.contrast_hard_weight:
            parts = self._layout.parts.get("train") or self._layout.split("train")
            negatives = read_negatives(parts, Pairs.join(train, extra), self._config.reading)
        leaks = {s: self._group_leaks(s, len(pairs)) for s, pairs in scored.items() if pairs}
        found = reader.findings, reader.field_names, self._drawn_rows(), negatives
        return Splits(train, val, test, *found, extra, data.train_on_val, leaks)

    def layouts(self) -> list[Layout]:
        """Return the layouts of all the data that is named, or none if a name is at fault."""
        check_data_settings(self._data)
        train, extra = self._layout, self._data.extra_data or ()
        with suppress(UserError), quietly():  # `load` says all this, where it matters.
            held_out = [self._find(split) for split in self._named if split != "train"]
            return [train, *held_out, *(find(name, self._config.reading) for name in extra)]
        return []

    def split(self, name: str) -> Pairs:
        """Read all of one split. Only the test split can be empty."""
        if name == "train":
            return self._without_leaks(self._train, "training pairs")
        return found.pairs if (found := self._held_out(name)) else Pairs()

    @property
    def drawn(self) -> dict[str, Pairs]:
        """The held-out splits that come from the training data."""
        divided = self._divided.items()
        return {s: one.pairs for s, one in divided if s != "train" and not self._has(s)}

    def _drawn_rows(self) -> dict[str, Any] | None:
        """Return the content of split.json: the numbers of the drawn pairs, if any were drawn."""
        if self._data.folds or not self.drawn:
            return None
        numbers = {split: (pairs.rows + 1).tolist() for split, pairs in self.drawn.items()}
        return {"format_version": 1, "by": self._by, **numbers}

    def _find(self, split: str) -> Layout:
        apart = {name: data for name, data in self._named.items() if name not in ("train", split)}
        return find(self._named[split], self._config.reading, SETTINGS[split], apart)

    @cached_property
    def _layout(self) -> Layout:
        return self._find("train")

    def _has(self, split: str) -> bool:
        """Whether a split is given apart from the training pairs."""
        return split in self._named or self._layout.has(split)

    @property
    def _may_hold_out(self) -> bool:
        """Whether held-out pairs may be among the rows of the training data."""
        return self._layout.is_whole or not self._has("val")

    @cached_property
    def _pool(self) -> GroupedPairs:
        """All pairs of the training data, before any is held out."""
        parts, by = self._layout.split("train"), self._data.split_by
        drawn = bool(self._data.folds) or not self._has("val")
        found = self.reader.grouped(parts, by, marked=self._may_hold_out, drawn=drawn)
        if by and not found.groups.any():
            refuse_or_warn(
                f"{self._layout.name} has no field {by!r}. Name another with --split-by."
            )
        return found

    @cached_property
    def _divided(self) -> dict[str, GroupedPairs]:
        """The splits within the training data, whether its rows name them or they are drawn."""
        pool, label = self._pool, self._layout.name
        is_lone_file = self._layout.is_whole and len(self._named) == 1
        if self._has("val") or (self._data.folds and not is_lone_file):
            return pool.marked() | {"train": pool.only("train", label)}
        return divide(pool, label, self._data.split_by, test=is_lone_file)

    @cached_property
    def _fold(self) -> dict[str, GroupedPairs]:
        """The training and validation pairs, dealt anew into folds. No test pair is among them."""
        pool, data, label = self._pool, self._data, self._layout.name
        if by := self._divided["train"].by:
            pool = GroupedPairs(pool.pairs, pool.candidates[by], by=by)
        if test := self._divided.get("test"):
            pool = pool[~np.isin(pool.pairs.rows, test.pairs.rows)]
        if self._has("val"):
            pool = pool.followed_by(self._read_given("val", self.reader, drawn=True))
        return _one_fold(pool.kept_together(label), data.fold or 1, data.folds or 1, label)

    @property
    def _train(self) -> GroupedPairs:
        return (self._fold if self._data.folds else self._divided)["train"]

    @property
    def _by(self) -> str | None:
        """The field whose groups are kept together, whether it was named or found."""
        return self._data.split_by or self._train.by

    def _read_given(self, split: str, reader: Reader, *, drawn: bool = False) -> GroupedPairs:
        """Read a held-out split that has files of its own."""
        layout = self._find(split) if split in self._named else self._layout
        return read_split(layout, split, reader, self._data.split_by, drawn=drawn)

    def _held_out(self, split: str) -> GroupedPairs | None:
        """Return the validation pairs, or the test pairs if there are any."""
        found = self._set_apart(split)
        if found and split == "val" and self._corrected_sources:
            return self._uncorrected_val
        return found

    @cached_property
    def _corrected_sources(self) -> Pairs:
        """The corrections in --extra-data. Scoring a stored run does not need those files."""
        with suppress(UserError):
            return self._extra.pairs.corrections() if self._extra else Pairs()
        return Pairs()

    @cached_property
    def _uncorrected_val(self) -> GroupedPairs:
        """The validation pairs without those that a review corrected, which are trained on."""
        val = self._set_apart("val")
        assert val
        moved = first_copies(val.pairs, self._corrected_sources) >= 0
        if moved.all():
            raise UserError(
                "Every validation source has a correction, and is trained on, so none is left to "
                "validate. Name other pairs with --val-data."
            )
        if moved.any():
            log.info(f"{moved.sum():,} corrected validation sources are trained on, not validated.")
        return val[~moved]

    def _set_apart(self, split: str) -> GroupedPairs | None:
        if self._data.folds and split == "val":
            return self._fold[split]
        if not self._has(split):
            return self._divided.get(split) if self._may_hold_out else None
        if split not in self._given:
            self._given[split] = self._read_given(split, self.reader)
        return self._given[split]

    @cached_property
    def _test(self) -> GroupedPairs | None:
        """The test pairs. With --no-test they only keep their copies out of training."""
        if not (self._config.output.no_test and self._has("test")):
            return self._held_out("test")
        with suppress(UserError), quietly(), rereading_data():
            return self._read_given("test", self.reader.lenient())
        return None

    def test_pairs(self) -> Pairs:
        """Return the test pairs that can be read, also with --no-test."""
        return self._test.pairs if self._test else Pairs()

    @cached_property
    def _extra(self) -> GroupedPairs | None:
        """Each file of --extra-data, or the training split of each folder."""
        if not (names := self._data.extra_data):
            return None
        reader = self.reader.for_extra_data()
        found = (read_split(find(n, reader.reading), "train", reader, self._by) for n in names)
        return reduce(GroupedPairs.followed_by, found)

    def _without_leaks(self, data: GroupedPairs, subject: str, may_be_empty: bool = False) -> Pairs:
        """Return the pairs to train on, which share no source and no group with held-out pairs."""
        by = self._by
        if corrections := data.pairs.corrections():
            check_not_tested(corrections, self.test_pairs())
        if self._data.keep_leaks:
            return data.pairs.for_training()
        leaks, places = np.zeros(len(data.pairs), bool), list[str]()
        val = None if self._data.train_on_val else self._held_out("val")
        for held in (one for one in (val, self._test) if one and one.pairs):
            there = first_copies(data.pairs, held.pairs)
            if by:
                alike = np.where(data.groups, first_equal(data.groups, held.groups), -1)
                there = np.maximum(there, alike)
            if not places and there[at := int(there.argmax())] >= 0:
                places = [data.pairs.place(at), held.pairs.place(there[at])]
            leaks |= there >= 0
        shared = f"source or their {by!r}" if by else "source"
        if leaks.all() and not may_be_empty:
            raise UserError(
                f"All {subject} share their {shared} with validation or test pairs, as {places[0]} "
                f"does with {places[1]}. Name other data, or pass --keep-leaks to train on them."
            )
        if places:
            facts = {"total": len(leaks), "subject": subject, "shared": shared}
            left_out = Finding("left_out", int(leaks.sum()), facts, places)
            self.reader.findings.append(left_out)
            log.warning(left_out.text())
        return data.pairs[~leaks].for_training()

    def _group_leaks(self, split: str, count: int) -> list[Finding]:
        """Return the findings on groups that a split's first pairs share with training pairs."""
        held_out = self._held_out(split)
        assert held_out
        scored = held_out[np.arange(len(held_out.pairs)) < count]
        return self._pool.only("train", self._layout.name).group_leaks(scored, split)


def read_split(
    layout: Layout, split: str, reader: Reader, by: str | None = None, *, drawn: bool = False
) -> GroupedPairs:
    """Read a folder's split. A lone file gives all its rows, unless they name their splits."""
    parts, scored = layout.split(split), split != "train"
    found = reader.grouped(parts, by, scored=scored, marked=layout.is_whole, drawn=drawn)
    return found.only(split, layout.name)


def first(pairs: Pairs, limit: int | None, split: str) -> Pairs:
    """Return the first `limit` pairs, with a notice if that leaves some out."""
    if limit is None or len(pairs) <= limit:
        return pairs
    setting = flag(f"max_{split}_samples")
    log.info(f"Using the first {limit:,} of {len(pairs):,} {split} pairs ({setting}).")
    return pairs[:limit]


def divide(data: GroupedPairs, label: str, by: str | None, test: bool) -> dict[str, GroupedPairs]:
    """Return the splits that the rows name, with a drawn validation split if they name none.

    If the rows name no split at all, a `test` split is drawn too. `by` is --split-by.
    """
    given, rest = data.marked(), data.only("train", label)
    if "val" in given:
        return given
    rest = rest.kept_together(label)
    by = rest.by or by
    rule = f"by a hash of the field {by!r}" if by else "by a hash of the source"
    if test and not given:
        lot = (rest.groups >> 32) / 2**32
        split = np.digitize(lot, [1 - 2 * _HELD_OUT, 1 - _HELD_OUT])
        if rest.by and not (split == 2).any():  # Groups that nobody asked for cost no test score.
            split[lot == lot.max()] = 2
        _fill_train_and_val(split, lot, label)
        found = {name: rest[split == at] for at, name in enumerate(SPLITS)}
        sizes = ", ".join(f"{len(one.pairs):,} {name}" for name, one in found.items())
        log.info(f"Split {label} about 80/10/10 {rule}: {sizes}.")
        return found
    # Other bits than above, since those may have made this training split.
    lot = (rest.groups & 0xFFFFFFFF) / 2**32
    split = np.digitize(lot, [1 - min(_HELD_OUT, _MOST_CARVED / len(lot))])
    _fill_train_and_val(split, lot, label)
    log.warning(
        f"{label} has no validation split, so {split.sum():,} of its training pairs are set aside "
        f"as one, {rule}."
    )
    return given | {"train": rest[split == 0], "val": rest[split == 1]}


def _fill_train_and_val(split: NDArray[np.integer], lot: NDArray[np.floating], label: str) -> None:
    """Move the nearest pairs to training (0 in `split`) or validation (1), if either is empty."""
    if (split == 0).any() and (split == 1).any():
        return
    if (lot == lot[0]).all():
        raise UserError(
            f"{label} has only one source, or one value of --split-by, so it cannot be split. "
            "Add pairs, or name validation pairs with --val-data."
        )
    split[lot == lot.min()] = 0
    if not (split == 1).any():
        rest = lot[split == 0] if (lot[split == 0] > lot.min()).any() else lot
        split[lot == rest.max()] = 1
    log.warning(
        f"{label} is so small that its hashes left training or validation empty, so the nearest "
        "pairs were moved there. They may move back when rows are added."
    )


def _one_fold(data: GroupedPairs, fold: int, folds: int, label: str) -> dict[str, GroupedPairs]:
    """Deal the groups into folds in the order of their hashes, and validate on one fold."""
    groups, places = np.unique(data.groups, return_inverse=True)
    if len(groups) < folds:
        raise UserError(
            f"{label} has only {len(groups)} sources, or values of --split-by, to deal into "
            f"{folds} folds. Lower --folds."
        )
    held_out = places % folds == fold - 1
    return {"train": data[~held_out], "val": data[held_out]}
