"""The training, validation and test pairs of a run, given or drawn by hash."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Config, TargetList, check_data_settings, flag, parse
from summarize.data.audit import copies, first_equal
from summarize.data.corpus.layout import SPLITS, Layout, find
from summarize.data.corpus.negatives import GivenNegatives, read_negatives
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.split_fields import Grouped
from summarize.data.findings import Finding, warn
from summarize.data.pairs import Pair, Pairs, digest, pair_with
from summarize.runtime.errors import UserError
from summarize.runtime.logging import doubt, known_data, log, quietly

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


SETTINGS = {"train": "data", "val": "val_data", "test": "test_data"}


@dataclass(frozen=True)
class Splits:
    """The pairs of a run, and what reading them found.

    `drawn` says which pairs were held out, if they came from the training data. If the run
    `trains_on_val`, those pairs are at the end of `train` too.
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
    def hashes(self) -> dict[str, dict[str, Any]]:
        """Each split's size and sha256, by which a run knows its data again."""
        found = {name: {"pairs": len(p), "sha256": digest(p)} for name, p in self.named.items()}
        return found | ({"negatives": self.negatives.digest} if self.negatives else {})


class Corpus:
    """The data that a run's settings name. A split is read when it is first asked for.

    `objects` has those of `data`, `val_data` and `test_data` that are Python objects.
    """

    def __init__(
        self, config: Config, objects: Mapping[str, Any] | None = None, reader: Reader | None = None
    ) -> None:
        self._config, self.reader = (
            config,
            reader or Reader(config.reading, group_by=config.reporting.group_by),
        )
        named = {split: getattr(config.dataset, name) for split, name in SETTINGS.items()}
        named |= {s: objects[name] for s, name in SETTINGS.items() if objects and name in objects}
        self._named = {split: data for split, data in named.items() if data is not None}
        self._read: dict[str, Grouped] = {}
        if "train" not in self._named:
            raise UserError("No data was named. Pass --data PATH, or --data sample to try it out.")

    def _find(self, split: str) -> Layout:
        apart = {name: data for name, data in self._named.items() if name not in ("train", split)}
        return find(self._named[split], self._config.reading, SETTINGS[split], apart)

    @cached_property
    def _main(self) -> Layout:
        return self._find("train")

    def _has(self, split: str) -> bool:
        """Whether a split is given apart from the training pairs."""
        return split in self._named or self._main.has(split)

    @property
    def _is_lone(self) -> bool:
        return self._main.is_whole and len(self._named) == 1

    @property
    def _draws(self) -> bool:
        return bool(self._config.dataset.folds) or not self._has("val")

    @cached_property
    def _pool(self) -> Grouped:
        """All pairs of the training data, before any is held out."""
        main, config = self._main, self._config
        marked = main.is_whole or not self._has("val")
        found = self.reader.grouped(
            main.split("train"), config.dataset.split_by, marked=marked, drawn=self._draws
        )
        if config.dataset.split_by and not found.groups.any():
            doubt(
                f"{main.name} has no field {config.dataset.split_by!r}. Name another with "
                "--split-by."
            )
        return found

    @cached_property
    def _within(self) -> dict[str, Grouped]:
        """The splits that the training data gives: those that its rows name, and drawn ones."""
        pool, name = self._pool, self._main.name
        if self._has("val") or (self._config.dataset.folds and not self._is_lone):
            return pool.marked() | {"train": pool.only("train", name)}
        return divide(pool, name, self._config.dataset.split_by, test=self._is_lone)

    @property
    def drawn(self) -> dict[str, Pairs]:
        """The held-out splits that come from the training data."""
        within = self._within.items()
        return {s: one.pairs for s, one in within if s != "train" and not self._has(s)}

    @cached_property
    def _fold(self) -> dict[str, Grouped]:
        """The training and validation pairs, dealt anew into folds. No test pair is among them."""
        pool, config, name = self._pool, self._config, self._main.name
        if by := self._within["train"].by:
            pool = Grouped(pool.pairs, pool.candidates[by], by=by)
        if test := self._within.get("test"):
            pool = pool[~np.isin(pool.pairs.rows, test.pairs.rows)]
        if self._has("val"):
            pool = pool.followed_by(self._apart("val", self.reader, drawn=True))
        return one_fold(
            pool.kept_together(name), config.dataset.fold or 1, config.dataset.folds or 1, name
        )

    def _apart(self, split: str, reader: Reader, *, drawn: bool = False) -> Grouped:
        """Read a held-out split that has files of its own."""
        layout = self._find(split) if split in self._named else self._main
        return read_split(layout, split, reader, self._config.dataset.split_by, drawn=drawn)

    def _held_out(self, split: str) -> Grouped | None:
        """The validation or the test pairs. Only the latter may be lacking."""
        if self._config.dataset.folds and split == "val":
            return self._fold[split]
        if self._has(split):
            if split not in self._read:
                self._read[split] = self._apart(split, self.reader)
            return self._read[split]
        return self._within.get(split) if self._main.is_whole or not self._has("val") else None

    @cached_property
    def _test(self) -> Grouped | None:
        """The test pairs. With --no-test they only keep their copies out of training."""
        if not (self._config.output.no_test and self._has("test")):
            return self._held_out("test")
        with suppress(UserError), quietly(), known_data():
            return self._apart("test", self.reader.lenient())
        return None

    def _without_leaks(self, data: Grouped, subject: str, *, may_be_none: bool = False) -> Pairs:
        """The pairs to train on: those that share no source, and no group, with held-out ones."""
        config, by = self._config, self._by
        if config.dataset.keep_leaks:
            return data.pairs.for_training()
        leaks, places = np.zeros(len(data.pairs), bool), list[str]()
        for held in filter(
            None, [None if config.dataset.train_on_val else self._held_out("val"), self._test]
        ):
            if not held.pairs:
                continue
            there = copies(data.pairs, held.pairs)
            if by:
                alike = np.where(data.groups, first_equal(data.groups, held.groups), -1)
                there = np.maximum(there, alike)
            if not places and there[at := int(there.argmax())] >= 0:
                places = [data.pairs.place(at), held.pairs.place(there[at])]
            leaks |= there >= 0
        shared = f"source or their {by!r}" if by else "source"
        if leaks.all() and not may_be_none:
            raise UserError(
                f"All {subject} share their {shared} with validation or test pairs, as {places[0]} "
                f"does with {places[1]}. Name other data, or pass --keep-leaks to train on them."
            )
        if places:
            facts = {"total": len(leaks), "subject": subject, "shared": shared}
            self.reader.findings.append(
                found := Finding("left_out", int(leaks.sum()), facts, places)
            )
            warn([found])
        return data.pairs[~leaks].for_training()

    @property
    def _train(self) -> Grouped:
        return (self._fold if self._config.dataset.folds else self._within)["train"]

    @property
    def _by(self) -> str | None:
        """The field whose groups are kept together, whether it was named or found."""
        return self._config.dataset.split_by or self._train.by

    def _extra(self) -> Pairs:
        """Each file of --extra-data, or the training split of each folder."""
        reader, names = self.reader.for_extra_data(), self._config.dataset.extra_data
        if not names:
            return Pairs()
        found = (read_split(find(n, reader.reading), "train", reader, self._by) for n in names)
        return self._without_leaks(reduce(Grouped.followed_by, found), "extra training pairs")

    def split(self, name: str) -> Pairs:
        """Read all of one split. Only the test split can be empty."""
        if name == "train":
            return self._without_leaks(self._train, "training pairs")
        return found.pairs if (found := self._held_out(name)) else Pairs()

    def load(self) -> Splits:
        """Read the pairs that a training run uses."""
        config = self._config
        check_data_settings(config.dataset)
        train = first(self.split("train"), config.dataset.max_train_samples, "train")
        val = first(self.split("val"), config.dataset.max_val_samples, "val")
        if config.dataset.train_on_val and (all_val := self._held_out("val")):
            more = self._without_leaks(all_val, "validation pairs", may_be_none=True)
            train = Pairs.join(train, more)
        extra = self._extra()
        test = Pairs() if config.output.no_test else self.split("test")
        if not (test or config.output.no_test):
            why = (
                "its pairs are trained on"
                if config.dataset.train_on_val
                else "it chooses the model"
            )
            log.warning(
                f"{self._main.name} gives no test split, so there will be no test score. The "
                f"validation score is too kind, since {why}. Add --test-data FILE."
            )
        held_out = {} if config.dataset.folds else self.drawn
        numbers = {split: (pairs.rows + 1).tolist() for split, pairs in held_out.items()}
        drawn = {"format_version": 1, "by": self._by, **numbers} if numbers else None
        test = first(test, config.dataset.max_test_samples, "test")
        negatives, reader = None, self.reader
        if not config.output.no_test:
            reader.check_target_fields()
        reader.labels.check({"val": val, "test": test} if test else {"val": val})
        if config.methods.contrast_hard_weight:
            parts = self._main.parts.get("train") or self._main.split("train")
            negatives = read_negatives(parts, Pairs.join(train, extra), config.reading)
        found = reader.findings, reader.field_names, drawn, negatives
        leaks = {s: self._group_leaks(s, len(p)) for s, p in (("val", val), ("test", test)) if p}
        return Splits(train, val, test, *found, extra, config.dataset.train_on_val, leaks)

    def _group_leaks(self, split: str, count: int) -> list[Finding]:
        """The findings on a given split's first pairs. Drawn splits keep their groups apart."""
        held_out = self._held_out(split)
        assert held_out
        scored = held_out[np.arange(len(held_out.pairs)) < count]
        return self._pool.only("train", self._main.name).group_leaks(scored, split)


def read_split(
    layout: Layout, split: str, reader: Reader, by: str | None = None, *, drawn: bool = False
) -> Grouped:
    """Read a folder's split. A lone file gives all its rows, unless they name their splits."""
    parts, scored = layout.split(split), split != "train"
    found = reader.grouped(parts, by, scored=scored, marked=layout.is_whole, drawn=drawn)
    return found.only(split, layout.name)


def first(pairs: Pairs, limit: int | None, split: str) -> Pairs:
    """The first `limit` pairs, with a notice if that leaves some out."""
    if limit is None or len(pairs) <= limit:
        return pairs
    setting = flag(f"max_{split}_samples")
    log.info(f"Using the first {limit:,} of {len(pairs):,} {split} pairs ({setting}).")
    return pairs[:limit]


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
    """The training, validation and test pairs that `train` would read, stripped and uncapped.

    A pair's `references` are all the summaries of its source.
    """
    settings = {
        "source_field": source_field,
        "source_template": source_template,
        "target_field": target_field,
        "target_list": target_list,
        "keep_marks": keep_marks,
        "split_by": split_by,
        "skip_invalid": skip_invalid,
        "encoding": encoding,
        "data_config": data_config,
        "keep_leaks": keep_leaks,
        "infer_splits": infer_splits,
    }
    corpus = Corpus(parse(Config, settings), {"data": folder})
    train, val, test = (
        list(map(pair_with, pairs.sources(), pairs.references()))
        for pairs in map(corpus.split, SPLITS)
    )
    corpus.reader.check_target_fields()
    return train, val, test
