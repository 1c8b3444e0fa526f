"""What training minimises. An objective is one file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from summarize.config.schema import Config
from summarize.data.corpus.negatives import MadeNegatives
from summarize.data.corpus.splits import Splits
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ragged
from summarize.models.architectures import architecture_of
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.training.objectives.base import Objective
from summarize.training.objectives.contrastive import Contrastive
from summarize.training.objectives.cross_entropy import CrossEntropy
from summarize.training.objectives.dpo import Dpo


def make_objective(
    model: Any, config: Config, codec: Codec, splits: Splits, custom: Callable[[Any], Any] | None
) -> Objective:
    """Return the objective that the settings ask for, or the user's own if `custom` makes one."""
    methods = config.methods
    if any(splits.rejected):
        if custom is not None or methods.contrasts:
            raise UserError(
                "The data has preferences, which do not go with the contrastive losses or an "
                "objective of your own. Leave those out, or learn from the better summaries alone "
                "by naming their field with --target-field."
            )
        return Dpo(model, methods, _rejected_ids(splits.rejected, codec))
    if custom is not None:
        if methods.contrasts or methods.label_smoothing:
            raise UserError(
                "An objective of your own replaces label smoothing and the contrastive losses. "
                "Pass label_smoothing=0, and leave the contrast weights at 0."
            )
        if not isinstance(objective := custom(model), Objective) or objective.model is not model:
            raise UserError("`objective` must make a summarize.Objective of the model it is given.")
        return objective
    if not methods.contrasts:
        return CrossEntropy(model, methods.label_smoothing)
    if not architecture_of(model.config).has_encoder:
        raise UserError(
            "Contrastive learning needs a model with an encoder. Leave out --recipe qfcl and the "
            "contrast weights, or choose a model such as facebook/bart-base."
        )
    negatives = None
    if methods.contrast_hard_weight:
        negatives = splits.negatives or (made := MadeNegatives(splits.learnt))
        count = splits.negatives.digest["pairs"] if splits.negatives else made.with_focus
        how = "The data has hard negatives" if splits.negatives else "Found a focus to swap"
        say = log.info if count else log.warning
        say(f"{how} for {count:,} of {len(splits.learnt):,} training pairs.")
    return Contrastive(model, methods, config.learning.seed, codec, negatives)


def _rejected_ids(rejected: list[str], codec: Codec) -> Ragged:
    """Return a row of ids for each text, which is empty if the text is."""
    written, lengths = codec.targets(filter(None, rejected)).rows, np.zeros(len(rejected), np.int64)
    lengths[list(map(bool, rejected))] = written.lengths
    return Ragged(written.ids, lengths)
