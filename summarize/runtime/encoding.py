"""The encoding of a text file: chardet names it, and all of the file is checked against it."""

import codecs
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from summarize.runtime.errors import UserError
from summarize.runtime.logging import doubt, log

Chunks = Callable[[], Iterable[bytes]]

# Left to choose among all that it knows, chardet takes English with a few accents for a DOS or
# mainframe code page, and some plain ASCII for UTF-7.
_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"),
    *("utf-32-be", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "cp932", "cp949", "gb18030", "big5", "euc-jp", "koi8-r", "iso8859-2", "mac-roman"),
)
_SAMPLE_BYTES = 200_000
_ASCII_RUN = re.compile(rb"(?<![\0-\x7f])[\0-\x7f]{804,}")
_ISO_2022 = re.compile(rb"\x1b\$[@AB()]")
# chardet gives a sentence in its own code page 0.1 or more, and a wrong guess a few hundredths.
_LEAST_CONFIDENCE = 0.04
# What cp1252 makes of a word in another script, or of a Polish letter.
_MISREAD = re.compile("[À-ÿ]{4}|[a-z][£¥³¹¼½¾][a-zà-ÿ]")
_REMEDY = "Save it as UTF-8, or name its encoding with --encoding."


def decode(content: bytes, name: str) -> str:
    """The text of a small file that --encoding does not apply to, such as one of settings."""
    return content.decode(detect(lambda: [content], name, remedy="Save it as UTF-8."))


def detect(chunks: Chunks, name: str, legacy: str | None = None, remedy: str = _REMEDY) -> str:
    """An encoding in which the whole file decodes. Each call of `chunks` reads it from its start.

    `legacy` is --encoding, which takes the place of chardet's answer unless that is Unicode.
    """
    import chardet

    sample = _sample(chunks())
    guess = chardet.detect(
        sample, compat_names=False, include_encodings=_CANDIDATES, no_match_encoding=None
    )
    if (found := guess["encoding"]) and found.startswith("utf") and not _is_seven_bit(sample):
        encoding = found
    elif _is_seven_bit(sample):  # ISO 2022 and its kin spell all their characters in ASCII.
        is_named = legacy and b"a,b\n".decode(legacy, "ignore") == "a,b\n"
        encoding = legacy if legacy and is_named else "utf-8"
        if not legacy and _ISO_2022.search(sample):
            doubt(f"{name} has the escapes of an encoding such as iso2022_jp. {remedy}")
    elif _is_utf8(sample, may_be_damaged=not legacy):
        encoding = "utf-8"
    else:
        encoding = legacy or found or "utf-8"

    is_unicode = encoding.startswith("utf")
    if line := _first_fault(chunks, encoding):
        shown = encoding.removesuffix("-sig").upper() if is_unicode else encoding
        raise UserError(
            f"{name}, line {line}: not {shown} text. The file may be damaged or cut off, mix two "
            f"encodings, or not be text. {remedy}"
        )
    if is_unicode or (text := sample.decode(encoding, "ignore")).isascii():
        return encoding
    words = dict.fromkeys(word for word in text.split() if not word.isascii())
    shown = " ".join(word[:20] for word in list(words)[:3])
    notice = f"{name} is not UTF-8, and is read as {encoding} ({shown})."
    is_western = text == sample.decode("cp1252", "ignore")
    if legacy:
        log.info(notice)
    elif _MISREAD.search(text) if is_western else guess["confidence"] < _LEAST_CONFIDENCE:
        doubt(
            f"{name} is not UTF-8, and it is not clear what it is. As {encoding} it would read: "
            f"{shown}. {remedy}"
        )
    else:
        log.warning(f"{notice} Is that wrong? {remedy}")
    return encoding


def _is_seven_bit(sample: bytes) -> bool:
    """Whether all bytes are ASCII, and none is the zero that UTF-16 and UTF-32 are full of."""
    return sample.isascii() and b"\0" not in sample


def _sample(chunks: Iterable[bytes]) -> bytes:
    """The file with its long runs of ASCII shortened, as chardet reads only the start of it."""
    sample = b""
    for chunk in chunks:
        if not (sample and chunk.isascii()):
            sample += _ASCII_RUN.sub(_ends, chunk)
        if len(sample) > _SAMPLE_BYTES:
            break
    return sample


def _ends(run: re.Match[bytes]) -> bytes:
    # What is left out is a multiple of four bytes, which keeps UTF-16 and UTF-32 in step.
    return run[0][:400] + run[0][-400 - len(run[0]) % 4 :]


def _is_utf8(sample: bytes, may_be_damaged: bool) -> bool:
    """Whether it is UTF-8, or most of its bytes past ASCII are, so that a fault is an error.

    One bad byte makes chardet name a code page, which would garble every other accent.
    """
    whole = len(sample.decode("utf-8", "ignore").encode())
    plain = len(sample.decode("ascii", "ignore"))
    return whole == len(sample) or (may_be_damaged and whole - plain > len(sample) - whole)


def _first_fault(chunks: Chunks, encoding: str) -> int | None:
    """The number of the first line that does not decode, if there is one."""
    with suppress(UnicodeError):
        for _ in codecs.iterdecode(chunks(), encoding):
            pass
        return None
    # Counting lines is slow, so only a faulty file is read again for it.
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    with suppress(UnicodeError):
        for chunk in chunks():
            state = decoder.getstate()
            try:
                line += _line_ends(decoder.decode(chunk))
            except UnicodeError:
                decoder.setstate(state)
                decoder.errors = "replace"
                return line + _line_ends(decoder.decode(chunk).partition("\ufffd")[0])
    return line


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")
