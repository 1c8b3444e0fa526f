"""The training, validation and test pairs of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from summarize.config import Config, TargetList, check_data_settings, flag, parse
from summarize.data import drawing
from summarize.data.findings import Finding
from summarize.data.layout import SPLITS, Layout, find
from summarize.data.negatives import GivenNegatives, read_negatives
from summarize.data.pairs import Pair, Pairs, digest, pair_with
from summarize.data.reader import Grouped, Reader
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

SETTINGS = {"train": "data", "val": "val_data", "test": "test_data"}


@dataclass(frozen=True)
class Splits:
    """The pairs of a run, and what reading them found.

    `drawn` says which pairs were held out, if a split was drawn by hash. If the run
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
        self._config, self.reader = config, reader or Reader(config, group_by=config.group_by)
        named = {split: getattr(config, name) for split, name in SETTINGS.items()}
        named |= {s: objects[name] for s, name in SETTINGS.items() if objects and name in objects}
        self._named = {split: data for split, data in named.items() if data is not None}
        if "train" not in self._named:
            raise UserError("No data was named. Pass --data PATH, or --data sample to try it out.")

    def _find(self, split: str) -> Layout:
        apart = {name: data for name, data in self._named.items() if name not in ("train", split)}
        return find(self._named[split], self._config, SETTINGS[split], apart)

    @cached_property
    def _main(self) -> Layout:
        return self._find("train")

    @cached_property
    def drawn(self) -> dict[str, Pairs]:
        """The splits that come from the training data by hash; none if it needs no splitting."""
        main, by = self._main, self._config.split_by
        rule = f"by a hash of {f'the field {by!r}' if by else 'the source'}"
        if main.is_whole and len(self._named) == 1:
            found = drawing.three_ways(self.reader.grouped(main.split("train"), by), main.name)
            sizes = ", ".join(f"{len(pairs):,} {name}" for name, pairs in found.items())
            log.info(f"Split {main.name} about 80/10/10 {rule}: {sizes}.")
            return found
        if "val" not in self._named and not main.has("val"):
            found = drawing.carve(self.reader.grouped(main.split("train"), by), main.name)
            log.warning(
                f"{main.name} has no validation split, so {len(found['val']):,} of its training "
                f"pairs are set aside as one, {rule}."
            )
            return found
        if by and not self._config.folds:
            log.warning("--split-by is not used: the data is split already.")
        return {}

    @cached_property
    def _fold(self) -> dict[str, Pairs]:
        """The training and validation pairs, dealt anew into folds. No test pair is among them."""
        main, config, by = self._main, self._config, self._config.split_by
        pool = self.reader.grouped(main.split("train"), by)
        if main.is_whole and len(self._named) == 1:
            is_open = ~np.isin(pool.pairs.rows, drawing.three_ways(pool, main.name)["test"].rows)
            pool = Grouped(pool.pairs[is_open], pool.groups[is_open])
        elif "val" in self._named or main.has("val"):
            layout = self._find("val") if "val" in self._named else main
            val = self.reader.grouped(layout.split("val"), by, scored=True)
            pool = Grouped(Pairs.join(pool.pairs, val.pairs), np.append(pool.groups, val.groups))
        return drawing.one_fold(pool, config.fold or 1, config.folds or 1, main.name)

    def _extra(self) -> Pairs:
        """Each file of --extra-data, or the training split of each folder."""
        reader = self.reader.for_extra_data()
        layouts = (find(name, reader.reading) for name in self._config.extra_data or ())
        return Pairs.join(*(reader.pairs(one.split("train")).for_training() for one in layouts))

    def split(self, name: str) -> Pairs:
        """Read all of one split. Only the test split can be empty."""
        if self._config.folds and name != "test":
            return self._fold[name].for_training() if name == "train" else self._fold[name]
        if name != "train" and name in self._named:
            return self.reader.pairs(self._find(name).split(name), scored=True)
        if name == "test" and not self._main.is_whole:
            present = self._main.has(name)
            return self.reader.pairs(self._main.split(name), scored=True) if present else Pairs()
        if name in self.drawn:
            pairs = self.drawn[name]
        elif name == "test":
            return Pairs()
        else:
            pairs = self.reader.pairs(self._main.split(name), scored=name == "val")
        return pairs.for_training() if name == "train" else pairs

    def load(self) -> Splits:
        """Read the pairs that a training run uses."""
        config = self._config
        check_data_settings(config)
        train = first(self.split("train"), config.max_train_samples, "train")
        val = first(all_val := self.split("val"), config.max_val_samples, "val")
        if config.train_on_val:
            train = Pairs.join(train, all_val.for_training())
        extra = self._extra()
        test = Pairs() if config.no_test else self.split("test")
        if not (test or config.no_test):
            why = "its pairs are trained on" if config.train_on_val else "it chooses the model"
            log.warning(
                f"{self._main.name} gives no test split, so there will be no test score. The "
                f"validation score is too kind, since {why}. Add --test-data FILE."
            )
        held_out = {} if config.folds else self.drawn
        numbers = {k: (pairs.rows + 1).tolist() for k, pairs in held_out.items() if k != "train"}
        drawn = {"format_version": 1, "by": config.split_by, **numbers} if numbers else None
        test = first(test, config.max_test_samples, "test")
        negatives, reader = None, self.reader
        if not config.no_test:
            reader.check_target_fields()
        reader.labels.check({"val": val, "test": test} if test else {"val": val})
        if config.contrast_hard_weight:
            parts = self._main.parts.get("train") or self._main.split("train")
            negatives = read_negatives(parts, Pairs.join(train, extra), config)
        found = reader.findings, reader.field_names, drawn, negatives
        return Splits(train, val, test, *found, extra, config.train_on_val)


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
    }
    corpus = Corpus(parse(Config, settings), {"data": folder})
    train, val, test = (
        list(map(pair_with, pairs.sources(), pairs.references()))
        for pairs in map(corpus.split, SPLITS)
    )
    corpus.reader.check_target_fields()
    return train, val, test
