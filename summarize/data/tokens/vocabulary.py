"""A tokenizer made safe for users' text, with or without transformers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import regex
from tokenizers import Tokenizer

from summarize.runtime.errors import UserError
from summarize.runtime.files import sha256

LANGUAGE = re.compile(r"[a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}|__\w+__")
# Pretrained tokenizers' own control tokens, which may have no role such as `pad_token` to tell them
# by: the usual ones, numbered sentinels, and language codes.
_CONTROL = re.compile(
    r"</?s>|<(?:pad|unk|mask|cls|sep)>|\[(?:PAD|UNK|MASK|CLS|SEP)\]"
    r"|▁?<(?:extra_id|mask|unk|unused|sentinel)_?\d+>|<(?:start|end)_of_\w+>"
    f"|{LANGUAGE.pattern}"
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_CHARACTERS_QUOTED = 20
# Chinese and Japanese letters and their signs, which stand without spaces.
_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff00-\uffef]"
_SPACE_BY_CJK = regex.compile(rf"(?<={_CJK}) | (?={_CJK})")


class AddedToken(NamedTuple):
    """A token that a user added, and whether it takes in the spaces on its left and its right."""

    id: int
    lstrip: bool
    rstrip: bool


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
    # The user's own tokens that `_tokenize` would spell out, by their text.
    added: dict[str, AddedToken]
    # The ids that decoding leaves out, where there are `added` ones.
    silent: set[int]

    @abstractmethod
    def _tokenize(self, texts: list[str], target: bool) -> list[list[int]]: ...

    @abstractmethod
    def _letters(self, token: int) -> list[int | None]:
        """Return the ids of the token's characters, one by one."""

    @abstractmethod
    def _decode(self, ids: list[int], skip_special_tokens: bool) -> str: ...

    @abstractmethod
    def _tokenize_with_control(self, texts: list[str]) -> list[list[int]]:
        """Return ids in which a control token's text has become that token."""

    @property
    def digest(self) -> list[Any]:
        """All that the ids of a text depend on. Only a vocabulary that is trained with has one."""
        raise NotImplementedError

    def decode(self, ids: Sequence[int], keep: re.Pattern[str] | None = None) -> str:
        """Return the text, spaced as the ids say, without control tokens but those to `keep`."""
        control = self.silent.intersection(ids) if keep else ()
        kept = {token for token in control if keep and keep.fullmatch(self._decode([token], False))}
        if self.added or kept:
            text = self._decode([i for i in ids if i in kept or i not in self.silent], False)
        else:
            text = self._decode(list(ids), True)
        return (_SPACE_BY_CJK.sub("", text) if self._spaces_cjk else text).strip()

    @cached_property
    def _spaces_cjk(self) -> bool:
        """Whether the tokenizer puts spaces between Chinese characters, as WordPiece does."""
        joined, spaced = self._tokenize(["中文", "中 文"], True)
        return joined == spaced and len(joined) == len("中文")

    def encode(self, texts: Sequence[str], *, target: bool = False) -> list[list[int]]:
        """Return ids without control tokens. Text that looks like one is spelt out as text."""
        for text in texts:
            _check_is_unicode(text)
        rows = (self._tokenize_around_added if self.added else self._tokenize)(list(texts), target)
        # `split_special_tokens` is not enough: T5's control tokens are also ordinary pieces.
        return [row if self.reserved.isdisjoint(row) else self._spell_out(row) for row in rows]

    def encode_prompts(self, prompts: Sequence[list[str]]) -> list[list[int]]:
        """Return the ids of prompts whose parts are a template's text and the data's in turn.

        A prompt is tokenized as one text, as plain transformers does. Only data that holds a
        control token's text is tokenized apart, so that it stays text.
        """
        for parts in prompts:
            for text in parts:
                _check_is_unicode(text)
        rows = self._tokenize_with_control(list(map("".join, prompts)))
        for row, parts in zip(rows, prompts, strict=True):
            if apart := [n for n in range(1, len(parts), 2) if self._control_text.search(parts[n])]:
                between = ["".join(parts[a + 1 : b]) for a, b in pairwise([-1, *apart, len(parts)])]
                ours = self._tokenize_with_control(between)
                theirs = self.encode([parts[n] for n in apart])
                row[:] = chain(*chain(*zip_longest(ours, theirs, fillvalue=[])))
        return rows

    @cached_property
    def _control_text(self) -> re.Pattern[str]:
        names = {self._decode([token], False).strip() for token in self.silent | self.reserved}
        return re.compile("|".join(map(re.escape, sorted(names - {""}))))

    @cached_property
    def drops_line_breaks(self) -> bool:
        """Whether a summary's line break leaves no trace, not even an unknown token."""
        broken, spaced = self.encode(["a\na", "a a"], target=True)
        marked = broken.count(self.unknown_id) > spaced.count(self.unknown_id)  # type: ignore[arg-type]
        return not marked and "\n" not in self.decode(broken)

    def _tokenize_around_added(self, texts: list[str], target: bool) -> list[list[int]]:
        """Cut the texts at added tokens and tokenize the pieces, as a tokenizer itself does."""
        longest_first = sorted(self.added, key=len, reverse=True)
        pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        pieces, between = [], []
        for text in texts:
            parts = pattern.split(text)
            plain, tokens = parts[::2], [self.added[name] for name in parts[1::2]]
            for at, token in enumerate(tokens):
                plain[at] = plain[at].rstrip() if token.lstrip else plain[at]
                plain[at + 1] = plain[at + 1].lstrip() if token.rstrip else plain[at + 1]
            pieces += plain
            between.append(tokens)
        found, rows = iter(self._tokenize(pieces, target)), []
        for tokens in between:
            rows.append(row := next(found))
            for token, piece in zip(tokens, islice(found, len(tokens)), strict=True):
                row += [token.id, *piece]
        return rows

    def _spell_out(self, row: list[int]) -> list[int]:
        spelt: list[int | None] = []
        for token in row:
            letters = self._letters(token) if token in self.reserved else [token]
            spelt += [self.unknown_id if i in self.reserved else i for i in letters]
        return [token for token in spelt if token is not None]


def _check_is_unicode(text: str) -> None:
    if not text.isascii() and (found := _SURROGATE.search(text)):
        raise UserError(
            "A text has half of a surrogate pair, which is no character, at the end of "
            f"{text[: found.end()][-_CHARACTERS_QUOTED:]!r}. It was cut or decoded wrongly. Remove "
            'it, as with text.encode(errors="ignore").decode().'
        )


class TransformersVocabulary(Vocabulary):
    """A transformers tokenizer. Ids from `size` on are outside the model's embedding table.

    A user's added special tokens stay whole, unless the model learnt them `spelt_out`.
    """

    # The model's family sets these: the source's and the summary's language if it has languages,
    # and the token that the decoder starts from if its config is no guide.
    languages: tuple[str, str] | None = None
    start_id: int | None = None

    def __init__(self, tokenizer: Any, size: int | None = None, spelt_out: bool = False) -> None:
        self.tokenizer, self.spelt_out = tokenizer, spelt_out
        self.unknown_id = tokenizer.unk_token_id
        pad_id = tokenizer.pad_token_id
        self.pad_id = tokenizer.eos_token_id if pad_id is None else pad_id
        self.source_frame = self._frame("text")
        self.target_frame = self._frame("text_target")
        outside = range(size, len(tokenizer)) if size is not None else ()
        users = {} if spelt_out else self._users_tokens()
        self.added = {name: token for name, token in users.items() if token.id not in outside}
        self.without_embedding = sorted(users.keys() - self.added.keys())
        whole = {token.id for token in self.added.values()}
        self.reserved = {*tokenizer.all_special_ids, *outside} - {self.unknown_id} - whole
        special = (i for i, token in tokenizer.added_tokens_decoder.items() if token.special)
        self.silent = {*tokenizer.all_special_ids, *special} - whole
        # transformers' clean-up turns "of .5" into "of.5". It is only for a tokenizer that cannot
        # tell the two apart, and has no decoder of its own to join punctuation.
        spaced, joined = self._tokenize(["a .", "a."], True)
        tokenizer.clean_up_tokenization_spaces = bool(
            tokenizer.clean_up_tokenization_spaces and spaced == joined and not tokenizer.is_fast
        )

    @cached_property
    def digest(self) -> list[Any]:
        with TemporaryDirectory() as folder:
            self.tokenizer.save_pretrained(folder)
            files = [sha256(path) for path in sorted(Path(folder).rglob("*")) if path.is_file()]
        return [files, self._facts, self.languages, version("transformers"), version("tokenizers")]

    def save(self, path: Path) -> dict[str, Any]:
        """Write a fast tokenizer's file, and return the facts that `StandaloneVocabulary` needs."""
        self.tokenizer.backend_tokenizer.save(str(path))
        return self._facts

    @property
    def _facts(self) -> dict[str, Any]:
        return {
            "unknown_id": self.unknown_id,
            "pad_id": self.pad_id,
            "source_frame": self.source_frame,
            "target_frame": self.target_frame,
            "reserved": sorted(self.reserved),
            "added": self.added,
            "silent": sorted(self.silent),
        }

    def _users_tokens(self) -> dict[str, AddedToken]:
        """Return the added tokens that are no control tokens, and that `_tokenize` spells out."""
        tokenizer = self.tokenizer
        # A model that uses a separator or a class token has it in its frames.
        roles = tokenizer.special_tokens_map.keys() - {"sep_token", "cls_token"}
        control = {tokenizer.special_tokens_map[role] for role in roles}
        framing = {i for frame in (self.source_frame, self.target_frame) for p in frame for i in p}
        return {
            token.content: AddedToken(i, token.lstrip, token.rstrip)
            for i, token in tokenizer.added_tokens_decoder.items()
            if (token.special or not tokenizer.is_fast)
            and not (i in framing or token.content in control or _CONTROL.fullmatch(token.content))
        }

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

    def _tokenize_with_control(self, texts: list[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "split_special_tokens": False, "verbose": False}
        return self.tokenizer(texts, return_attention_mask=False, **options)["input_ids"]

    def _letters(self, token: int) -> list[int | None]:
        text = self.tokenizer.convert_ids_to_tokens(token)
        return self.tokenizer.convert_tokens_to_ids(list(text))

    def _decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)


class StandaloneVocabulary(Vocabulary):
    """An export's tokenizer, opened with the facts that `TransformersVocabulary.save` returned."""

    def __init__(self, path: Path, facts: dict[str, Any]) -> None:
        self.backend = Tokenizer.from_file(str(path))
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True
        self.unknown_id, self.pad_id = facts["unknown_id"], facts["pad_id"]
        self.source_frame = Frame(*facts["source_frame"])
        self.target_frame = Frame(*facts["target_frame"])
        self.reserved = set(facts["reserved"])
        self.added = {name: AddedToken(*token) for name, token in facts["added"].items()}
        self.silent = set(facts["silent"])

    def _tokenize(self, texts: list[str], target: bool) -> list[list[int]]:
        return [found.ids for found in self.backend.encode_batch(texts, add_special_tokens=False)]

    def _tokenize_with_control(self, texts: list[str]) -> list[list[int]]:
        return [found.ids for found in self._whole.encode_batch(texts, add_special_tokens=False)]

    @cached_property
    def _whole(self) -> Tokenizer:
        """A copy of the backend that does not spell control tokens out."""
        return Tokenizer.from_str(self.backend.to_str())

    def _letters(self, token: int) -> list[int | None]:
        ids = map(self.backend.token_to_id, self.backend.id_to_token(token) or "")
        return [self.unknown_id if i is None else i for i in ids]

    def _decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.backend.decode(ids, skip_special_tokens=skip_special_tokens)
