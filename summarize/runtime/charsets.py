"""Which encoding a file's bytes are in. Only a legacy one is a guess, and a guess is said."""

import codecs
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

Chunks = Callable[[], Iterable[bytes]]

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# Without a mark, the zero bytes of the first letters show the width and the order.
_ZEROS = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
_LATIN = ("cp1252", "cp1250", "cp1254", "cp1257", "mac_roman", "cp850")
_OTHERS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "gb18030", "cp949", "cp950")
_LATIN_IN_UTF8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")
# What other code pages look like when read as cp1252: runs of accents, a sign or a capital inside a
# word, and letters that stand for Turkish and Czech ones.
_NOT_WESTERN = re.compile(
    r"[\xa1-\xff]{4}|[^\W\d][¡-¨ª-¬¯-³¶¸-¿ˆ˜†‡‰‹›ƒ‚„][^\W\d]|[^\W\d_][À-ÞŠŽ][a-z]|[a-z][À-ÞŠŽ]"
    r"|[ðþý\ufffd]|[ìù][^\W\d]|\bè[a-ln-qs-z]|[øè][íá]|[a-z][¹¿³]\b"
)
_AROUND_HIGH_BYTES = re.compile(rb"(?<![^\s])[^\s\x80-\xff]{0,40}+[\x80-\xff][^\r\n]{0,400}")
_SAMPLE_BYTES = 50_000
_REMEDY = "Save it as UTF-8, or name its encoding with --encoding."


def detect(chunks: Chunks, name: str, legacy: str | None = None, remedy: str = _REMEDY) -> str:
    """An encoding in which all of the file decodes. `legacy` takes the place of the guess."""
    head = next(iter(chunks()), b"")
    zeros = "".join("x" if byte else "0" for byte in head[:4])
    known = next((codec for mark, codec in _MARKS if head.startswith(mark)), _ZEROS.get(zeros))
    if (line := _first_fault(chunks, known or "utf-8")) is None:
        return known or "utf-8"
    if known:
        raise UserError(
            f"{name}, line {line}: not {known.removesuffix('-sig').upper()} text, though the file "
            "begins as such. It is damaged or cut off. Correct that line, or export it again."
        )
    if legacy:
        if (line := _first_fault(chunks, legacy)) is None:
            return legacy
        raise UserError(f"{name}, line {line}: not {legacy} text. Check --encoding.")

    sample = _sample(chunks)
    guesses = [] if b"\0" in head else _guesses(sample)
    if (
        not guesses
        or _is_partly_utf8(chunks, sample, guesses[0])
        or not _decodes(chunks, guesses[0])
    ):
        raise UserError(
            f"{name}, line {line}: not UTF-8 text, and no other encoding fits all of the file. It "
            f"may mix two, be cut off, or not be text. {remedy}"
        )
    readings = [
        f"{guess} ({' '.join(w[:20] for w in _words(sample, guess)[:3])})" for guess in guesses
    ]
    if len(guesses) > 1:
        raise UserError(
            f"{name}, line {line}: not UTF-8 text. It could be {' or '.join(readings)}. {remedy}"
        )
    log.warning(f"{name} is not UTF-8, and is read as {readings[0]}. Is that wrong? {remedy}")
    return guesses[0]


def _decodes(chunks: Chunks, encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks():
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True


def _first_fault(chunks: Chunks, encoding: str) -> int | None:
    """The first line that does not decode. Counting lines is slow, so it is a second reading."""
    if _decodes(chunks, encoding):
        return None
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for chunk in chunks():
        state = decoder.getstate()
        try:
            line += _line_ends(decoder.decode(chunk))
        except UnicodeError:
            decoder.setstate(state)
            decoder.errors = "replace"
            with suppress(UnicodeError):
                line += _line_ends(decoder.decode(chunk).partition("\ufffd")[0])
            break
    return line


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")


def _sample(chunks: Chunks) -> bytes:
    """The stretches that are not ASCII, since only they tell encodings apart."""
    found = bytearray()
    for chunk in chunks():
        if not chunk.isascii():
            pieces = _AROUND_HIGH_BYTES.findall(chunk) or [chunk]
            # Cut at a byte that is never the second of a pair, so as to keep characters whole.
            found += b"\n".join(
                piece
                if len(piece) < 400
                else re.sub(rb"(?<=[\x20-\x2f])[^\x20-\x2f]+$", b"", piece)
                for piece in pieces[:500]
            )
            found += b"\n"
        if len(found) > _SAMPLE_BYTES:
            break
    return bytes(found)


def _words(sample: bytes, encoding: str) -> list[str]:
    words = sample.decode(encoding, "replace").split(" ")
    return list(dict.fromkeys(w for word in words for w in word.splitlines() if not w.isascii()))


def _guesses(sample: bytes) -> list[str]:
    """One encoding if it is clear, or the few that fit about as well as each other."""
    from charset_normalizer import from_bytes

    found = list(from_bytes(sample, cp_isolation=[*_LATIN, *_OTHERS], preemptive_behaviour=False))
    # Statistics say little of English with a few accents, so the commonest case is tried first.
    words = _words(sample, "cp1252")
    if 10 * sum(bool(_NOT_WESTERN.search(word)) for word in words) < len(words):
        return ["cp1252"]
    close = [
        match
        for match in found
        if match.chaos < found[0].chaos + 0.1 and match.coherence > found[0].coherence - 0.2
    ]
    return [match.encoding for match in close[:4]]


def _is_partly_utf8(chunks: Chunks, sample: bytes, guess: str) -> bool:
    if guess in _LATIN and any(_LATIN_IN_UTF8.search(chunk) for chunk in chunks()):
        return True
    text = sample.decode("utf-8", "replace")
    broken = text.count("\ufffd")
    return sum(not character.isascii() for character in text) - broken > broken
