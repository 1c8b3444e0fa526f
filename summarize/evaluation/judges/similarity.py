"""BERTScore's arithmetic: each token's best match in the other text (Zhang et al., 2020)."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
import transformers

from summarize.evaluation.judges.base import Judge, Progress, windows
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

# The layers that the bert-score package chose on WMT16, by a model's name without its owner.
LAYERS = {
    **{"roberta-base": 10, "roberta-large": 17, "roberta-large-mnli": 19, "distilroberta-base": 5},
    **{"bert-base-uncased": 9, "bert-large-uncased": 18, "distilbert-base-uncased": 5},
    **{"bert-base-multilingual-cased": 9, "distilbert-base-multilingual-cased": 5},
    **{"xlm-roberta-base": 9, "xlm-roberta-large": 17},
    **{"bert-base-chinese": 8, "bert-base-turkish-cased": 10},
    **{"scibert_scivocab_uncased": 8, "scibert_scivocab_cased": 9},
    **{"deberta-base": 9, "deberta-base-mnli": 9, "deberta-large": 16, "deberta-large-mnli": 18},
    **{"deberta-xlarge": 18, "deberta-xlarge-mnli": 40},
    **{"deberta-v3-small": 4, "deberta-v3-base": 9, "deberta-v3-large": 12, "mdeberta-v3-base": 10},
    **{"bart-base": 6, "bart-large": 10, "bart-large-cnn": 10, "bart-large-mnli": 11},
    **{"t5-small": 6, "t5-base": 11, "t5-large": 23},
}
# Precision, recall and F1, from 0 to 1.
Match = tuple[float, float, float]


class _Embedded(NamedTuple):
    """A text's unit vectors. Control tokens can be matched, but are not `counted`."""

    states: torch.Tensor
    counted: torch.Tensor


class Similarity(Judge):
    """An encoder, up to the layer whose states are compared."""

    flag = "--bertscore-model"
    examples = "FacebookAI/roberta-large or google-bert/bert-base-multilingual-cased"

    def __init__(self, name: str, layer: int | None, device: str) -> None:
        super().__init__(name, device)
        self.layer = self.config.num_hidden_layers = self._layer(layer)
        model = self.load_weights(transformers.AutoModel, unused=("pooler.", "decoder."))
        self.model = model.get_encoder() if self.config.is_encoder_decoder else model
        self.room = self.room_beside(self.vocabulary.source_frame.size)
        # bert-score asks these tokenizers for a space before a text, which transformers 5 ignores.
        # BART's was a class of its spans, and got none.
        spaced = isinstance(
            self.tokenizer, transformers.RobertaTokenizer | transformers.GPT2Tokenizer
        )
        self.prefix = " " if spaced and self.config.model_type != "bart" else ""

    def _layer(self, asked: int | None) -> int:
        if not (depth := getattr(self.config, "num_hidden_layers", None)):
            raise self.unsuitable("is no text encoder")
        layer = asked or LAYERS.get(Path(self.name).name)
        if layer is None:
            log.warning(
                f"No layer is known to be best for BERTScore in {self.name}, so its last, {depth}, "
                "is used. --bertscore-layer names another."
            )
        elif layer > depth:
            raise UserError(
                f"{self.name} has {depth} layers, and no layer {layer}. Lower --bertscore-layer."
            )
        return layer or depth

    def is_long(self, text: str) -> bool:
        """Whether the text is read in windows."""
        return len(self._encode([text])[0]) > self.room

    def matches(self, pairs: Sequence[tuple[str, str]], report: Progress) -> list[Match]:
        """Return the scores of each (prediction, reference)."""
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        embedded = dict(zip(texts, self._embed(texts, report), strict=True))
        return [_match(embedded[ours], embedded[theirs]) for ours, theirs in pairs]

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self.vocabulary.encode(
            [text and self.prefix + text for text in map(str.strip, texts)]
        )

    def _embed(self, texts: list[str], report: Progress) -> list[_Embedded]:
        head, tail = self.vocabulary.source_frame
        rows = self._encode(texts)
        by_text = [windows(len(row), self.room, self.room // 4) for row in rows]
        inputs = [
            # A tokenizer that adds no control tokens would leave an empty text no position.
            {"input_ids": head + row[span.start : span.stop] + tail or [self.vocabulary.pad_id]}
            for row, spans in zip(rows, by_text, strict=True)
            for span in spans
        ]
        states = iter(self.run(inputs, self._states, report))
        ignored, found = {self.tokenizer.cls_token_id, self.tokenizer.sep_token_id}, []
        for row, spans in zip(rows, by_text, strict=True):
            ids = head + row + tail
            # A token takes its state from the window in which it is furthest from an edge.
            middles = [len(head) + (one.stop + other.start) // 2 for one, other in pairwise(spans)]
            kept = pairwise([0, *middles, len(ids)])
            parts = [
                next(states)[start - span.start : stop - span.start]
                for span, (start, stop) in zip(spans, kept, strict=True)
            ]
            counted = [bool(row) and token not in ignored for token in ids]
            found.append(_Embedded(torch.cat(parts), torch.tensor(counted, dtype=torch.bool)))
        return found

    def _states(self, **batch: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(self.model(**batch)[0], dim=-1).cpu()


def _match(ours: _Embedded, theirs: _Embedded) -> Match:
    if not (ours.counted.any() and theirs.counted.any()):
        return 0.0, 0.0, 0.0
    with torch.autocast("cpu", enabled=False):
        cosines = (ours.states @ theirs.states.T).clamp(0, 1)
    precision = cosines.amax(dim=1)[ours.counted].mean().item()
    recall = cosines.amax(dim=0)[theirs.counted].mean().item()
    return precision, recall, 2 * precision * recall / (precision + recall or 1)
