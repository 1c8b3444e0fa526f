"""How likely a model finds it that a source implies a sentence, window by window."""

from collections.abc import Sequence
from functools import cache

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from summarize.evaluation.judges.base import USUAL_POSITIONS, Input, Judge, Progress, windows
from summarize.evaluation.metrics.faithfulness import Span, Verdicts
from summarize.runtime.logging import log

_QUESTION = '{} Question: does this imply "{}"? Yes or no?'
_ANSWERS = ("Yes", "No")
# A piece of a text may take a few more tokens by itself than it did within the text.
_SPARE_TOKENS = 8
# A sentence may take this part of an input. The windows of a source share as much.
_SENTENCE_SHARE, _OVERLAP_SHARE = 4, 4


class Entailment(Judge):
    """An instruction-tuned encoder-decoder that is asked yes or no, or a classifier for NLI."""

    flag = "--faithfulness-model"
    examples = "google/flan-t5-base or MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"

    def __init__(self, name: str, device: str) -> None:
        super().__init__(name, device)
        if not self.tokenizer.is_fast:
            raise self.unsuitable("has a tokenizer that cannot say where its tokens stand")
        labels = self.config.id2label.items()
        self.label = next((i for i, label in labels if label.lower().startswith("entail")), None)
        if self.label is None:
            self._load_answerer()
        else:
            self.model = self.load_weights(transformers.AutoModelForSequenceClassification)
        self.method = "yes-no" if self.label is None else "nli"
        # Few such models were trained on more, and a longer input costs more for each token.
        self.positions = min(self.positions, USUAL_POSITIONS)
        self.room = self.room_beside(len(self._input("a", "a")["input_ids"]) + _SPARE_TOKENS)

    def _load_answerer(self) -> None:
        if self.config.model_type not in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
            raise self.unsuitable("is no encoder-decoder, and has no label for entailment")
        self.answers = [ids[0] for ids in self.vocabulary.encode(_ANSWERS, target=True)]
        if len({*self.answers} - {self.vocabulary.unknown_id}) < len(_ANSWERS):
            raise self.unsuitable("has no tokens for Yes and No")
        self.model = self.load_weights(transformers.AutoModelForSeq2SeqLM)
        first = self.model.generation_config.decoder_start_token_id
        self.opening = [first, *self.vocabulary.target_frame.head]
        trial = self._input("The cat is asleep.", "The cat is sleeping.")
        (logits,) = self.run([trial], self._next_token, lambda _: None)
        if self.vocabulary.decode([int(logits.argmax())]).capitalize() not in _ANSWERS:
            log.warning(
                f"{self.name} does not answer a plain question with yes or no, so its faithfulness "
                f"scores may mean little. Give {self.flag} a model such as {self.examples}."
            )

    def verdicts(self, claims: Sequence[tuple[str, str]], report: Progress) -> list[Verdicts]:
        """Judge each (source, sentence). Every token of both is read."""
        offsets = cache(self._offsets)
        questions: dict[tuple[str, str], int] = {}

        def ask(source: str, window: Span, sentence: str, part: Span) -> int:
            """Return the number of the question, which is asked once however often it comes."""
            question = _text(source, window), _text(sentence, part)
            return questions.setdefault(question, len(questions))

        asked = []
        for source, sentence in claims:
            parts = _cut(offsets(sentence), self.room // _SENTENCE_SHARE)
            size = self.room - min(len(offsets(sentence)), self.room // _SENTENCE_SHARE)
            spans = _cut(offsets(source), size)
            asked.append([{span: ask(source, span, sentence, p) for span in spans} for p in parts])
        inputs = [self._input(*question) for question in questions]
        found = [answer.item() for answer in self.run(inputs, self._probability, report)]
        # A sentence that had to be judged in parts is as true as the weakest.
        return [
            min(
                ({window: found[at] for window, at in part.items()} for part in parts),
                key=lambda verdicts: max(verdicts.values()),
            )
            for parts in asked
        ]

    def cannot_read(self, text: str) -> bool:
        """Whether the tokenizer lacks some of the text's characters."""
        return self.vocabulary.unknown_id in self.vocabulary.encode([text])[0]

    def _offsets(self, text: str) -> list[Span]:
        self.vocabulary.encode([text])  # It refuses half a surrogate pair, and says where.
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return self.tokenizer(text, return_offsets_mapping=True, **options)["offset_mapping"]

    def _input(self, window: str, sentence: str) -> Input:
        if self.label is not None:
            options = {"split_special_tokens": True, "return_attention_mask": False}
            return dict(self.tokenizer(window, sentence, verbose=False, **options))
        head, tail = self.vocabulary.source_frame
        (question,) = self.vocabulary.encode([_QUESTION.format(window, sentence)])
        return {"input_ids": head + question + tail}

    def _probability(self, **batch: torch.Tensor) -> torch.Tensor:
        if self.label is not None:
            return self.model(**batch).logits.softmax(dim=-1)[:, self.label].cpu()
        return self._next_token(**batch)[:, self.answers].softmax(dim=-1)[:, 0].cpu()

    def _next_token(self, **batch: torch.Tensor) -> torch.Tensor:
        opening = batch["input_ids"].new_tensor([self.opening] * len(batch["input_ids"]))
        return self.model(**batch, decoder_input_ids=opening, use_cache=False).logits[:, -1]


def _cut(offsets: list[Span], size: int) -> list[Span]:
    """Return overlapping spans of a text's characters, with at most `size` tokens each."""
    if not offsets:
        return [(0, 0)]
    tokens = windows(len(offsets), size, size // _OVERLAP_SHARE)
    return [(offsets[span[0]][0], offsets[span[-1]][1]) for span in tokens]


def _text(text: str, span: Span) -> str:
    return " ".join(text[slice(*span)].split())
