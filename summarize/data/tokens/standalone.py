"""A vocabulary that needs only the `tokenizers` package, since transformers' classes load torch."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from summarize.data.tokens.vocabulary import AddedToken, Frame, Vocabulary


def can_save(vocabulary: Any) -> bool:
    return vocabulary.tokenizer.is_fast


def save(vocabulary: Any, path: Path) -> dict[str, Any]:
    """Write a `TransformersVocabulary`'s tokenizer, and return what else opening it takes."""
    vocabulary.tokenizer.backend_tokenizer.save(str(path))
    return {
        "unknown_id": vocabulary.unknown_id,
        "pad_id": vocabulary.pad_id,
        "source_frame": vocabulary.source_frame,
        "target_frame": vocabulary.target_frame,
        "reserved": sorted(vocabulary.reserved),
        "added": vocabulary.added,
        "silent": sorted(vocabulary.silent),
        "tidies": False,  # The first release reads it.
    }


class StandaloneVocabulary(Vocabulary):
    """An export's tokenizer, opened with the facts that `save` returned."""

    def __init__(self, path: Path, facts: dict[str, Any]) -> None:
        self.backend = Tokenizer.from_file(str(path))
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True
        self.unknown_id, self.pad_id = facts["unknown_id"], facts["pad_id"]
        self.source_frame = Frame(*facts["source_frame"])
        self.target_frame = Frame(*facts["target_frame"])
        self.reserved = set(facts["reserved"])
        self.added = {name: AddedToken(*token) for name, token in facts.get("added", {}).items()}
        self.silent = set(facts.get("silent", ()))

    def _tokenize(self, texts: list[str], target: bool) -> list[list[int]]:
        return [found.ids for found in self.backend.encode_batch(texts, add_special_tokens=False)]

    def _letters(self, token: int) -> list[int | None]:
        ids = map(self.backend.token_to_id, self.backend.id_to_token(token) or "")
        return [self.unknown_id if i is None else i for i in ids]

    def _decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.backend.decode(ids, skip_special_tokens=skip_special_tokens)
