"""The solved examples of --shots, which come from a training split alone."""

import numpy as np

from summarize.config.schema import Config, Inference, Reading
from summarize.data.corpus.layout import find
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.splits import Corpus, read_split
from summarize.data.pairs import Pair, Pairs
from summarize.runs.lineage import training_splits
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, quietly


def choose_shots(
    model: str, asked: Inference, data: str | None = None, reading: Reading | None = None
) -> list[Pair]:
    """Return the examples that are asked for, the same at every call.

    They are from --shots-from, else from `data` if that has a training split, else from the
    model's run. They are drawn from the shorter half of the pairs, to leave the source room.
    """
    if not (count := asked.decoding.shots):
        if asked.selection.shots_from:
            raise UserError("--shots-from is for --shots. Pass that, or leave it out.")
        return []
    named, reading = asked.selection.shots_from, reading or Reading()
    try:
        pairs = _training_pairs(model, named, data, reading, count)
    except UserError as error:
        if not (named and data):
            raise
        try:  # The fields' names may be for `data` alone, as they are beside prepared examples.
            pairs = _training_pairs(model, named, data, Reading(), count)
        except UserError:
            raise error from None
    if count > len(pairs):
        raise UserError(f"There are only {len(pairs):,} training pairs. Lower --shots.")
    by_length = np.argsort([len(source) for source in pairs.sources()], kind="stable")
    shorter = by_length[: max(count, len(pairs) // 2)]
    rows = np.random.default_rng(0).permutation(shorter)[:count].tolist()
    log.info(f"Examples in the prompt: {'; '.join(map(pairs.place, rows))}")
    return [pairs[row] for row in rows]


def _training_pairs(
    model: str, named: str | None, data: str | None, reading: Reading, count: int
) -> Pairs:
    with quietly():
        if named and (layout := find(named, reading)).is_whole:
            picked = read_split(layout, "train", Reader(reading)).pairs
            if len(picked) <= 2 * count:  # So few were picked as examples, and none is held out.
                return picked
        if named or (data and find(data, reading).has("train")):
            settings = reading.model_dump(exclude_unset=True)
            return Corpus(Config.of(data=named or data, **settings)).split("train")
        if (run := Run.at(model)) and (splits := training_splits(run)):
            return splits.train
    raise UserError(
        "--shots takes its examples from a training split, and there is none here. Split your "
        "file with `summarize prepare FILE --out FOLDER`, or name other pairs with --shots-from."
    )
