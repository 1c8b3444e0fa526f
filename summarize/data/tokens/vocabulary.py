"""A tokenizer, made safe for users' text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple


class Frame(NamedTuple):
    """The control tokens that a tokenizer puts before and after a text."""

    head: list[int]
    tail: list[int]

    @property
    def size(self) -> int:
        return len(self.head) + len(self.tail)


class Vocabulary(ABC):
    """Turns text into ids and back, so that text never becomes a control token."""

    unknown_id: int | None
    pad_id: int
    source_frame: Frame
    target_frame: Frame
    # The ids that text must never become.
    reserved: set[int]

    @abstractmethod
    def _tokenize(self, texts: list[str], target: bool) -> list[list[int]]: ...

    @abstractmethod
    def _letters(self, token: int) -> list[int | None]:
        """The ids of the token's characters, one by one."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    def encode(self, texts: Sequence[str], *, target: bool = False) -> list[list[int]]:
        """Ids without control tokens. Text that looks like one is spelt out, and stays text."""
        rows = self._tokenize(list(texts), target)
        # `split_special_tokens` is not enough: T5's control tokens are also ordinary pieces.
        return [row if self.reserved.isdisjoint(row) else self._spell_out(row) for row in rows]

    def _spell_out(self, row: list[int]) -> list[int]:
        spelt: list[int | None] = []
        for token in row:
            if token in self.reserved:
                spelt += [
                    self.unknown_id if i in self.reserved else i for i in self._letters(token)
                ]
            else:
                spelt.append(token)
        return [token for token in spelt if token is not None]


class TransformersVocabulary(Vocabulary):
    """A transformers tokenizer. Ids from `size` on are outside the model's embedding table."""

    def __init__(self, tokenizer: Any, size: int | None = None) -> None:
        self.tokenizer = tokenizer
        self.unknown_id = tokenizer.unk_token_id
        pad_id = tokenizer.pad_token_id
        self.pad_id = tokenizer.eos_token_id if pad_id is None else pad_id
        self.source_frame = self._frame("text")
        self.target_frame = self._frame("text_target")
        outside = range(size, len(tokenizer)) if size is not None else ()
        self.reserved = {*tokenizer.all_special_ids, *outside} - {self.unknown_id}

    def _frame(self, side: str) -> Frame:
        bare, framed = (
            self.tokenizer(**{side: "a"}, add_special_tokens=add)["input_ids"]
            for add in (False, True)
        )
        at = next(i for i in range(len(framed) + 1) if framed[i : i + len(bare)] == bare)
        return Frame(framed[:at], framed[at + len(bare) :])

    def _tokenize(self, texts: list[str], target: bool) -> list[list[int]]:
        return self.tokenizer(
            **{"text_target" if target else "text": texts},
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            verbose=False,
        )["input_ids"]

    def _letters(self, token: int) -> list[int | None]:
        return self.tokenizer.convert_tokens_to_ids(
            list(self.tokenizer.convert_ids_to_tokens(token))
        )

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=True).strip()
