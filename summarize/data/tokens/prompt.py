"""The prompt of a decoder-only model: its chat template, the user's words, and solved examples."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from summarize.config.schema import Decoding, flag
from summarize.data.pairs import Pair
from summarize.data.texts import without_reasoning
from summarize.data.tokens.codec import Codec, Encoded, Framed
from summarize.data.tokens.ragged import Ints, Ragged, positions
from summarize.data.tokens.windows import Windowing
from summarize.runtime.errors import UserError

SOURCE = "{source}"
_CHAT_PROMPT = f"Summarize this text.\n\n{SOURCE}"
_PLAIN_PROMPT = f"Text: {SOURCE}\nSummary:"
# Stands for a turn's text while a chat template is rendered.
_SLOT = "SLOT7f3a"
# A source's first and last characters may join a token with the prompt's.
_PROBES = ("a", "9", ".")
_REASONING_TAG = re.compile(r"</?think>|\[/?THINK\]", re.IGNORECASE)


def check_no_prompt(asked: Decoding) -> None:
    """Refuse --prompt and --shots, for a model that reads no prompt."""
    if name := next((name for name in ("prompt", "shots") if getattr(asked, name)), None):
        raise UserError(
            f"{flag(name)} is for a decoder-only model, and this is an encoder-decoder. Leave it "
            "out. --prefix puts a text before every source."
        )


class Turns(NamedTuple):
    """A chat template, as the texts that it puts around the turns.

    A prompt is `opening`, a user's turn and `final`. Each solved example before that turn is a
    user's turn, `answer`, the summary and `next_turn`. `gap` is what a summary begins with.
    """

    opening: str
    answer: str
    next_turn: str
    final: str
    gap: str = ""

    @classmethod
    def of(cls, tokenizer: Any, start: str) -> Self:
        """Read a tokenizer's template. Without one, a text only follows the `start` token."""
        if not tokenizer.chat_template:
            return cls(start, "", tokenizer.eos_token, "", gap=" ")

        def around(*roles: str) -> list[str]:
            chat = [{"role": role, "content": _SLOT} for role in roles]
            options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
            return tokenizer.apply_chat_template(chat, **options).split(_SLOT)

        try:
            opening, final = around("user")
            _, answer, next_turn, _ = around("user", "assistant", "user")
        except Exception as error:  # A template is a program, and may raise anything.
            raise UserError(
                f"The model's chat template cannot render a plain conversation ({error}). Correct "
                "it, or remove it from a copy of the model."
            ) from error
        # Some templates cannot turn reasoning off, and always begin it. Then it is ended at once.
        closing = "\n</think>\n\n" if final.rstrip().endswith("<think>") else ""
        return cls(opening, answer, next_turn, final + closing)


@dataclass(frozen=True)
class Prompt:
    """What a decoder-only model reads around a source. `text` has `SOURCE` in its place."""

    text: str
    turns: Turns
    shots: Sequence[Pair] = ()

    @classmethod
    def of(cls, text: str | None, turns: Turns, shots: Sequence[Pair] = ()) -> Self:
        """Return the prompt with this `text`, or with the default for its kind of model."""
        text = text or (_PLAIN_PROMPT if turns.gap else _CHAT_PROMPT)
        if text.count(SOURCE) != 1:
            raise UserError(f'--prompt needs {SOURCE} once, as in "Summarize: {SOURCE}".')
        return cls(text, turns, shots)

    @property
    def template(self) -> str:
        """The whole prompt without its examples, as the model reads it."""
        return self.turns.opening + self.text + self.turns.final

    @property
    def gap(self) -> str:
        """The space before a summary, unless the prompt ends with one."""
        return "" if self.text[-1].isspace() else self.turns.gap

    def parts(self, source: str) -> list[str]:
        """Return the prompt's own texts and the data's texts in turn, beginning with its own."""
        (before, after), turns = self.text.split(SOURCE), self.turns
        parts = [turns.opening + before]
        for example, summary in self.shots:
            parts += [example, after + turns.answer, self.gap + summary, turns.next_turn + before]
        return [*parts, source, after + turns.final]


@dataclass(frozen=True, kw_only=True)
class PromptCodec(Codec):
    """A codec whose sources come inside a prompt, and share `positions` with their summaries."""

    prompt: Prompt
    positions: int | None
    too_long_remedy: str = (
        "It must fit beside its prompt and its summary. Lower --max-target-length or --shots, or "
        "pass --truncate to cut it."
    )
    reads_windows = False

    @classmethod
    def around(cls, codec: Codec, prompt: Prompt, positions: int | None) -> Self:
        """Return a codec with the vocabulary, prefix and limits of `codec`, and with a prompt."""
        kept = ("vocabulary", "prefix", "max_source_length", "max_target_length", "truncate")
        settings = {name: getattr(codec, name) for name in (*kept, "source_template")}
        return cls(**settings, prompt=prompt, positions=positions)

    @property
    def source_limit(self) -> int:
        limit = super().source_limit
        return min(limit, self.positions - self.max_target_length) if self.positions else limit

    @property
    def windowing(self) -> Windowing | None:
        return None

    @property
    def shots(self) -> Sequence[Pair]:
        return self.prompt.shots

    @property
    def settings(self) -> dict[str, Any]:
        shots = {"shots": len(self.shots)} if self.shots else {}
        return super().settings | {"prompt": self.prompt.text} | shots

    @property
    def saved(self) -> dict[str, Any]:
        return super().saved | self.template | {"turns": self.prompt.turns._asdict()}

    @property
    def template(self) -> dict[str, str]:
        return {"prompt_template": self.prompt.template}

    def digest(self, target: bool) -> list[Any]:
        return [*super().digest(target), self.prompt.gap, self.prompt.parts("")]

    def own_lengths(self, sources: Ragged) -> Ints:
        return np.maximum(sources.lengths - sum(self._prompt_tokens), 0)

    def without_prompt(self, sources: Ragged) -> Ragged:
        head, lengths = self._prompt_tokens[0], self.own_lengths(sources)
        places = np.repeat(sources.starts + head, lengths) + positions(lengths)
        return Ragged(sources.ids[places], lengths)

    def summary_text(self, ids: Sequence[int]) -> str:
        return without_reasoning(self.vocabulary.decode(ids, keep=_REASONING_TAG)).strip()

    def cut_sources(self, texts: Iterable[str]) -> Encoded:
        if self.source_limit <= self._around_a_source:
            raise UserError(
                f"The prompt takes {self._around_a_source:,} tokens, and leaves a source no room "
                f"within {max(0, self.source_limit):,}. Shorten --prompt, lower --shots or "
                "--max-target-length, or raise --max-source-length."
            )
        return super().cut_sources(texts)

    @property
    def _around_a_source(self) -> int:
        return sum(self._prompt_tokens) + self._prefix_tokens

    @cached_property
    def _prompt_tokens(self) -> tuple[int, int]:
        """How many tokens before and after a source are the prompt's alone."""
        *before, _, after = self.prompt.parts("")
        encode = self.vocabulary.encode_prompts
        heads = encode([[*before, probe] for probe in ("", *_PROBES)])
        tails = encode([["", probe, after] for probe in ("", *_PROBES)])
        return Ragged.of(heads).shared_length(), Ragged.of([i[::-1] for i in tails]).shared_length()

    def _framed(self, texts: list[str], target: bool) -> Iterator[Framed]:
        if target:
            yield from super()._framed([self.prompt.gap + text for text in texts], target)
            return
        head, tail = self._prompt_tokens
        for ids in self.vocabulary.encode_prompts(list(map(self.prompt.parts, texts))):
            end = max(head, len(ids) - tail)
            yield ids[:head], ids[head:end], ids[end:]
