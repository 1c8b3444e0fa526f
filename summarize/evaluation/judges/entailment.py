"""How likely a model finds it that a source implies a sentence."""

from collections.abc import Sequence
from functools import cache

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from summarize.evaluation.evidence import Source, Span
from summarize.evaluation.judges.base import USUAL_POSITIONS, Input, Judge, Progress, windows
from summarize.runtime.logging import log

_QUESTION = '{} Question: does this imply "{}"? Yes or no?'
_ANSWERS = ("Yes", "No")
# A piece of a text may take a few more tokens by itself than it did within the text.
_SPARE_TOKENS = 8
# A sentence may take this part of an input. The parts of a longer one share as much.
_SENTENCE_SHARE, _OVERLAP_SHARE = 4, 4
# The default model reads this much of a source, with a sentence, in about a second on two cores.
_EVIDENCE_TOKENS = 200


class Entailment(Judge):
    """An instruction-tuned encoder-decoder that is asked yes or no, or a classifier for NLI."""

    flag = "--faithfulness-model"
    examples = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli or google/flan-t5-large"

    def __init__(self, name: str, device: str) -> None:
        super().__init__(name, device)
        if not self.tokenizer.is_fast:
            raise self.unsuitable("has a tokenizer that cannot say where its tokens stand")
        labels = {at: label.lower() for at, label in self.config.id2label.items()}
        self.label = next((at for at in labels if labels[at].startswith("entail")), None)
        contradiction = [at for at in labels if labels[at].startswith("contradict")]
        self.against = contradiction or [at for at in labels if at != self.label]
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

    def verdicts(self, claims: Sequence[tuple[Source, str]], report: Progress) -> list[float]:
        """Return the log-odds that each source implies its sentence, and does not contradict it."""
        questions: dict[tuple[str, str], int] = {}

        @cache
        def costs(source: Source) -> list[int]:
            return [len(self._offsets(quote)) for quote in source.quotes()]

        def ask(source: Source, sentence: str) -> int:
            """Return the number of the question, which is asked once however often it comes."""
            room = self.room - len(self._offsets(sentence))
            evidence = source.evidence(sentence, costs(source), min(room, _EVIDENCE_TOKENS))
            # Only a single piece can be too long, and only for a model with few positions.
            return questions.setdefault((self._cut(evidence, room)[0], sentence), len(questions))

        asked = [
            [ask(source, part) for part in self._cut(sentence, self.room // _SENTENCE_SHARE)]
            for source, sentence in claims
        ]
        inputs = [self._input(*question) for question in questions]
        found = [answer.item() for answer in self.run(inputs, self._log_odds, report)]
        # A sentence that had to be judged in parts is as true as the weakest.
        return [min(found[at] for at in parts) for parts in asked]

    def _cut(self, text: str, size: int) -> list[str]:
        """Return the text in overlapping parts of at most `size` tokens."""
        text = " ".join(text.split())
        if len(offsets := self._offsets(text)) <= size:
            return [text]
        parts = windows(len(offsets), size, size // _OVERLAP_SHARE)
        return [text[offsets[part[0]][0] : offsets[part[-1]][1]].strip() for part in parts]

    def cannot_read(self, text: str) -> bool:
        """Whether the tokenizer lacks some of the text's characters."""
        return self.vocabulary.unknown_id in self.vocabulary.encode([text])[0]

    def _offsets(self, text: str) -> list[Span]:
        self.vocabulary.encode([text])  # It refuses half a surrogate pair, and says where.
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return self.tokenizer(text, return_offsets_mapping=True, **options)["offset_mapping"]

    def _input(self, evidence: str, sentence: str) -> Input:
        if self.label is not None:
            options = {"split_special_tokens": True, "return_attention_mask": False}
            return dict(self.tokenizer(evidence, sentence, verbose=False, **options))
        head, tail = self.vocabulary.source_frame
        (question,) = self.vocabulary.encode([_QUESTION.format(evidence, sentence)])
        return {"input_ids": head + question + tail}

    def _log_odds(self, **batch: torch.Tensor) -> torch.Tensor:
        if self.label is None:
            yes, no = self._next_token(**batch)[:, self.answers].T
            return (yes - no).cpu()
        logits = self.model(**batch).logits
        against = logits[:, self.against].logsumexp(dim=-1) if self.against else 0
        return (logits[:, self.label] - against).cpu()

    def _next_token(self, **batch: torch.Tensor) -> torch.Tensor:
        opening = batch["input_ids"].new_tensor([self.opening] * len(batch["input_ids"]))
        return self.model(**batch, decoder_input_ids=opening, use_cache=False).logits[:, -1]
