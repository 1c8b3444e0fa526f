"""Adding to a SentencePiece tokenizer, such as T5's, the characters that it loses or changes.

Each character becomes a piece that the normalizer leaves alone. Other text keeps its ids.
"""

import base64
import json
import string
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from tokenizers import Tokenizer

# A source may hold these though no training pair does, and without them it says something else.
USUAL_SIGNS = string.punctuation + "µμ°±\u00d7÷≤≥≠≈→←↑↓‰\u03b1β\u03b3δΔ⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻₀₁₂₃₄₅₆₇₈₉¼½¾⅓⅔"
# SentencePiece's own sign for a space, which can stand for nothing else.
SPACE = "▁"
# The score of a piece that no text is to become, since any other spelling scores higher.
_NEVER = -1e4
# Unicode has no signs for numbers beyond this.
_LAST_NUMBER = 0x1F1FF
# Bits of a unit in the normalizer's trie.
_HAS_LEAF = 1 << 8
_LABEL = 1 << 31 | 0xFF

Step = dict[str, Any]


def characters_of(texts: Iterable[str]) -> set[str]:
    """Return the characters of the texts, with the letters that their combining accents make."""
    found: set[str] = set()
    known = b""
    for text in texts:
        # Dropping the ASCII that is known already is many times quicker than adding it again.
        rest = text.encode(errors="surrogatepass").translate(None, known)
        if not found.issuperset(new := rest.decode(errors="surrogatepass")):
            found.update(new)
            known = "".join(filter(str.isascii, found)).encode()
        if not unicodedata.is_normalized("NFC", text):
            found.update(unicodedata.normalize("NFC", text))
    return found


def can_extend(backend: Tokenizer) -> bool:
    """Whether a tokenizer is SentencePiece's unigram model, with no other steps around it."""
    if type(backend.model).__name__ != "Unigram":
        return False
    spec = json.loads(backend.to_str())
    normalizers, splitters = (
        {step["type"] for step in _steps(spec[part])} for part in ("normalizer", "pre_tokenizer")
    )
    return (
        normalizers <= {"Precompiled", "Replace", "Strip"}
        and splitters - {"WhitespaceSplit"} == {"Metaspace"}
        and spec["decoder"] is not None
    )


def lost(backend: Tokenizer, characters: Iterable[str]) -> str:
    """Return the characters that do not come back from their ids, in order of code point."""
    added = {token.content for token in backend.get_added_tokens_decoder().values()}
    tried = sorted(set(characters) - added - {SPACE, " "})
    words = [f"q{character}q" for character in tried]  # No accent combines with a q.
    rows = [found.ids for found in backend.encode_batch(words, add_special_tokens=False)]
    back = backend.decode_batch(rows)
    return "".join(c for c, word, text in zip(tried, words, back, strict=True) if text != word)


def extended(backend: Tokenizer, characters: str) -> Tokenizer:
    """Return a copy of the tokenizer that keeps these characters. Their ids follow all others."""
    spec = json.loads(backend.to_str())
    pieces = spec["model"]["vocab"]
    for token in sorted(spec["added_tokens"], key=lambda token: token["id"]):
        # The model numbers its pieces by their places, so each added token needs one. Text such as
        # "<unk>" can now be spelt, and must be.
        if token["id"] >= len(pieces):
            pieces.append([token["content"], _NEVER])
        elif token["special"]:
            pieces[token["id"]][1] = _NEVER
    known = {piece for piece, _ in pieces}
    rarest = min(score for _, score in pieces if score > _NEVER)
    pieces += [[character, rarest] for character in characters if character not in known]

    blanks = "".join(piece for piece, _ in pieces if len(piece) == 1 and piece.isspace())
    tables = [step for step in _steps(spec["normalizer"]) if step["type"] == "Precompiled"]
    for step in tables:
        table = base64.b64decode(step["precompiled_charsmap"])
        table = without_rules(table, [*characters, *_number_signs()])
        step["precompiled_charsmap"] = base64.b64encode(table).decode()
    spec["normalizer"] = {"type": "Sequence", "normalizers": _normalizers(tables, blanks)}
    (spec["pre_tokenizer"],) = (
        step for step in _steps(spec["pre_tokenizer"]) if step["type"] == "Metaspace"
    )
    if unspacing := [_replace(f"{_any_of(c)} ", c) for c in characters if c.isspace()]:
        steps = [*_steps(spec["decoder"]), {"type": "Fuse"}, *unspacing]
        spec["decoder"] = {"type": "Sequence", "decoders": steps}
    return Tokenizer.from_str(json.dumps(spec))


def without_rules(charsmap: bytes, characters: Iterable[str]) -> bytes:
    """Return the table of a normalizer that leaves these characters as they are.

    The table is the size of a trie in bytes, the trie, and the texts that its keys are replaced by.
    The trie is a double array of the darts-clone library, over the keys' UTF-8.
    """
    edited = bytearray(charsmap)
    units = np.frombuffer(edited, "<u4", int.from_bytes(edited[:4], "little") // 4, offset=4)
    for character in characters:
        at = 0
        for byte in character.encode():
            unit = int(units[at])
            offset = (unit >> 10) << ((unit & 1 << 9) >> 6)
            at ^= offset ^ byte
            if at >= len(units) or int(units[at]) & _LABEL != byte:
                break
        else:
            units[at] = int(units[at]) & ~_HAS_LEAF
    return bytes(edited)


def _normalizers(tables: list[Step], blanks: str) -> list[Step]:
    """Return steps that keep `blanks`, such as line breaks, and make other white space a space.

    A space is put after a blank, so that the next word has its usual pieces. Decoding takes it out.
    """
    blank, around = _any_of(blanks) if blanks else "(?!)", _any_of(f" {blanks}")
    return [
        *([_replace(r"\r\n?", "\n")] if "\n" in blanks and "\r" not in blanks else []),
        *tables,
        # Spaces beside a blank stay as they are: they may be an indent.
        _replace(rf"(?!{around})\s", " "),
        _replace(f"(?<!{around}) {{2,}}(?!{around})", " "),
        *(_replace(f"{_any_of(c)}(?!{blank})", f"{c} ") for c in blanks),
        _replace(r"\A +| +\z", ""),
    ]


def _number_signs() -> list[str]:
    """Return powers, fractions and circled numbers, which get a warning as <unk>, not as digits."""
    return [c for c in map(chr, range(_LAST_NUMBER)) if unicodedata.category(c) == "No"]


def _any_of(characters: str) -> str:
    return "[" + "".join(rf"\x{{{ord(character):x}}}" for character in characters) + "]"


def _replace(pattern: str, content: str) -> Step:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _steps(part: Step | None) -> list[Step]:
    """Return the steps of a normalizer, a pre-tokenizer or a decoder in tokenizer.json."""
    if part is None or part["type"] != "Sequence":
        return [part] if part else []
    (inner,) = (value for value in part.values() if isinstance(value, list))
    return [step for one in inner for step in _steps(one)]
