"""A tokenizer, made safe for users' text."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Frame(NamedTuple):
    """The control tokens that a tokenizer puts before and after a text."""

    head: list[int]
    tail: list[int]

    @property
    def size(self) -> int:
        return len(self.head) + len(self.tail)


class Vocabulary:
    """Wraps a transformers tokenizer. `size` is the number of rows in the embedding table."""

    def __init__(self, tokenizer: Any, size: int | None = None) -> None:
        self.tokenizer = tokenizer
        self.unknown_id: int | None = tokenizer.unk_token_id
        pad_id = tokenizer.pad_token_id
        self.pad_id: int = tokenizer.eos_token_id if pad_id is None else pad_id
        self.source_frame = self._frame("text")
        self.target_frame = self._frame("text_target")
        outside = range(size, len(tokenizer)) if size is not None else ()
        self._reserved = {*tokenizer.all_special_ids, *outside} - {self.unknown_id}

    def _frame(self, side: str) -> Frame:
        bare, framed = (
            self.tokenizer(**{side: "a"}, add_special_tokens=add)["input_ids"]
            for add in (False, True)
        )
        at = next(i for i in range(len(framed) + 1) if framed[i : i + len(bare)] == bare)
        return Frame(framed[:at], framed[at + len(bare) :])

    def encode(self, texts: Sequence[str], *, target: bool = False) -> list[list[int]]:
        """Unframed ids. Text that looks like a control token is spelt out, and stays text."""
        rows = self.tokenizer(
            **{"text_target" if target else "text": list(texts)},
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            verbose=False,
        )["input_ids"]
        # `split_special_tokens` is not enough: T5's control tokens are also ordinary pieces.
        return [row if self._reserved.isdisjoint(row) else self._spell_out(row) for row in rows]

    def _spell_out(self, row: list[int]) -> list[int]:
        spelt = []
        for token in row:
            if token in self._reserved:
                letters = list(self.tokenizer.convert_ids_to_tokens(token))
                ids = self.tokenizer.convert_tokens_to_ids(letters)
                spelt += [self.unknown_id if i in self._reserved else i for i in ids]
            else:
                spelt.append(token)
        return [token for token in spelt if token is not None]

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=True).strip()
