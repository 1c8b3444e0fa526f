"""Decoding text, writing files whole, and protecting a command's inputs from its outputs.

Writing acts as a shell's `>` does: a new file's mode follows the umask, an old one keeps its mode
and its group, and a symbolic link is followed.
"""

import codecs
import errno
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO

from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, refuse_or_warn

# JSON leaves these bare, but they drive a terminal, end a line for some readers, or are no UTF-8.
_TO_ESCAPE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# chardet's statistics read no more than this.
# Those of the WHATWG's Encoding Standard that people still save in, and UTF-32. Among all that it
# knows, chardet takes English with a few accents for a DOS or mainframe code page.
_WEB_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"),
    *("utf-32-be", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "cp932", "cp949", "gb18030", "big5", "euc-jp", "iso2022_jp", "koi8-r", "iso8859-2"),
    "mac-roman",
)
_SAMPLE_BYTES = 16_384
# All but a run's ends. What is cut is a multiple of four bytes, which keeps UTF-16 and -32 in step.
_ASCII_RUN = re.compile(rb"(?<![\0-\x7f])([\0-\x7f]{400})(?:[\0-\x7f]{400}(?=[\0-\x7f]{400}))++")
_WITH_BOM = ("utf-8-sig", "utf-16", "utf-32")
# chardet gives a sentence in its own code page 0.03 to 0.9.
_LEAST_CONFIDENCE = 0.02

# A file's device and inode, which are the same under any of its names.
_Identity = tuple[int, int]
_inputs = ContextVar[dict[_Identity, str] | None]("inputs", default=None)


def decode(content: bytes, name: str) -> str:
    """Return the text of a small file that --encoding does not apply to, such as settings."""
    return content.decode(find_encoding(lambda: [content], name, remedy="Save it as UTF-8."))


def find_encoding(
    chunks: Callable[[], Iterable[bytes]],
    name: str,
    given: str | None = None,
    remedy: str = "Save it as UTF-8, or name its encoding with --encoding.",
) -> str:
    """Return an encoding that decodes the whole file. Each call of `chunks` reads it anew.

    `given` is --encoding, and replaces chardet's guess. A byte-order mark is no guess, and holds.
    """
    import chardet

    sample = _sample(chunks())
    guess = chardet.detect(
        sample,
        max_bytes=_SAMPLE_BYTES,
        include_encodings=_WEB_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )
    guessed = guess["encoding"] or "utf-8"
    if not guessed.startswith("utf") and _is_mostly_utf8(sample):
        guessed = "utf-8"  # It is refused at its bad byte. A code page would garble every accent.
    encoding = given if given and guessed not in _WITH_BOM else guessed
    is_unicode = codecs.lookup(encoding).name.startswith("utf")
    if line := _undecodable_line(chunks(), encoding):
        shown = encoding.removesuffix("-sig").upper() if is_unicode else encoding
        raise UserError(
            f"{name}, line {line}: not {shown} text. The file may be damaged or cut off, mix two "
            f"encodings, or not be text. {remedy}"
        )
    if is_unicode or (text := sample.decode(encoding, "ignore")).isascii():
        return encoding

    words = dict.fromkeys(word[:20] for word in text.split() if not word.isascii())
    reading = f"{encoding} ({' '.join(list(words)[:3])})"
    if given and guessed == "utf-8":
        log.warning(f"{name} may be UTF-8, but --encoding has it read as {reading}.")
    elif given:
        log.info(f"{name} is not UTF-8, and is read as {reading}.")
    elif guess["confidence"] < _LEAST_CONFIDENCE:
        refuse_or_warn(
            f"{name} is not UTF-8, and its encoding is not clear: perhaps {reading}. {remedy}"
        )
    else:
        log.warning(f"{name} is not UTF-8, and is read as {reading}. Is that wrong? {remedy}")
    return encoding


def _sample(chunks: Iterable[bytes]) -> bytes:
    """Return the file's start with long runs of ASCII shortened, so that a late accent counts."""
    sample = b""
    for chunk in chunks:
        if not (sample and chunk.isascii()):
            sample += _ASCII_RUN.sub(rb"\1", chunk)
        if len(sample) > _SAMPLE_BYTES:
            break
    return sample


def _is_mostly_utf8(sample: bytes) -> bool:
    """Whether most of the bytes past ASCII form UTF-8 characters."""
    valid = len(sample.decode("utf-8", "ignore").encode())
    return valid - len(sample.decode("ascii", "ignore")) > len(sample) - valid


def _undecodable_line(chunks: Iterable[bytes], encoding: str) -> int | None:
    line = 1
    try:
        for text in codecs.iterdecode(chunks, encoding):
            line += _line_ends(text)
    except UnicodeDecodeError as error:
        return line + _line_ends(error.object[: error.start].decode(error.encoding, "ignore"))
    except UnicodeError:  # UTF-16 or UTF-32 lacks its byte-order mark.
        return line
    return None


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")


def sync(path: Path) -> None:
    """Flush a file's content, or a folder's names, to the disk, so as to outlast a power cut."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows and some network file systems cannot do it, which loses nothing by itself.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES, errno.EBADF):
            raise


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in any `OSError`: a failed write, unlike a failed open, names no file."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def _link_target(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _keep_access(old: Path, new: Path) -> None:
    """Give `new` the mode and the group of `old`, if that exists and the file system allows it."""
    with suppress(OSError):
        if (group := old.stat().st_gid) != new.stat().st_gid:
            os.chown(new, -1, group)
    with suppress(OSError):
        shutil.copymode(old, new)


@contextmanager
def replacing_file(path: Path) -> Iterator[TextIO]:
    """Yield a staging file, which takes the place of `path` only once it is whole."""
    if path.exists() and not path.is_file():  # A device or a pipe must stay what it is.
        with writing(path), path.open("w", encoding="utf-8", newline="\n") as file:
            yield file
        return
    path = _link_target(path)
    staging = path.with_name(f".{path.name}.new")
    staging.unlink(missing_ok=True)  # One that a kill left has a mode of its own.
    created = None

    def is_ours() -> bool:
        return bool(created and staging.exists() and os.path.samestat(staging.stat(), created))

    try:
        with writing(path), staging.open("w", encoding="utf-8", newline="\n") as file:
            created = os.fstat(file.fileno())
            _keep_access(path, staging)  # First, so that a private text is never open to others.
            yield file
        if not is_ours():
            raise UserError(f"Another command has begun to write {path}. Choose another --out.")
        sync(staging)
        staging.replace(path)
    finally:
        if is_ours():
            staging.unlink()


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing_file(path) as file:
        file.writelines(lines)


def write_text(path: Path, text: str) -> None:
    write_lines(path, [text])


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    write_text(path, json_line(value, indent=2))


def json_line(row: Mapping[str, Any], indent: int | None = None) -> str:
    text = json.dumps(row, indent=indent, ensure_ascii=False)
    return _TO_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def json_lines(rows: Iterable[Mapping[str, Any]]) -> str:
    return "".join(map(json_line, rows))


def read_versioned(path: Path, known_version: int) -> dict[str, Any]:
    """Read one of our own JSON files, and refuse it if a later release wrote it."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        newer = content["format_version"] > known_version
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged or not ours. Restore it from a copy.") from error
    if newer:
        raise UserError(
            f"{path} has format version {content['format_version']}, and this release reads up to "
            f"{known_version}. Upgrade summarize."
        )
    return content


def read_json_lines(path: Path, keys: set[str]) -> Iterator[dict[str, Any]]:
    """Read one of our own JSON Lines files, in which every line has these keys."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                row = json.loads(line)
            except ValueError:
                row = None
            if not (isinstance(row, dict) and keys <= row.keys()):
                raise UserError(f"{path}, line {number} is damaged. Restore the file from a copy.")
            yield row


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make the folder {path}: {error.strerror}. Choose another --out."
        ) from error


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    staging = path.with_name(f".{path.name}.new")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _set_modes_and_sync(staging: Path, path: Path) -> None:
    """Give a staging folder's files the modes that they should have in `path`, and flush them."""
    # safetensors makes its files private. The new folder shows what the umask allows, which the
    # process could learn otherwise only by changing it.
    usual = staging.stat().st_mode & 0o666
    for file in staging.iterdir():
        # A hard link shares its mode with a file elsewhere.
        if file.is_file() and file.stat().st_nlink == 1:
            with suppress(OSError):
                file.chmod(usual)
            if not (path / file.name).is_symlink():
                _keep_access(path / file.name, file)
        sync(file)
    sync(staging)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield a staging folder, which takes the place of `path` only once it is whole."""
    path = _link_target(path)
    old = path.with_name(f".{path.name}.old")
    with _staging(path) as staging:
        yield staging
        _set_modes_and_sync(staging, path)
        if path.exists():
            _keep_access(path, staging)
            shutil.rmtree(old, ignore_errors=True)
            path.rename(old)
        staging.rename(path)
        sync(path.parent)
        shutil.rmtree(old, ignore_errors=True)


@contextmanager
def updating_folder(path: Path, last: str) -> Iterator[Path]:
    """Yield a staging folder, whose files replace those of `path` one by one, ending with `last`.

    So `path` is never missing, as it is for a moment in `replacing_folder`, and other files stay.
    A link among its files is replaced and not followed: it may lead into a cache that others use.
    """
    path = _link_target(path)
    with _staging(path) as staging:
        yield staging
        _set_modes_and_sync(staging, path)
        if path.exists():
            for file in sorted(staging.iterdir(), key=lambda file: file.name == last):
                file.replace(path / file.name)
        else:
            staging.rename(path)
        sync(path)
        sync(path.parent)


@contextmanager
def sparing_inputs(written: Iterable[Path]) -> Iterator[None]:
    """Refuse to go on if the block has read any of the files that are to be `written`.

    A folder, a run or half of a pair stands for files that only the reader finds, so the reader
    says which it opened. The error comes at the end, where nothing takes it for a bad file.
    """
    inputs: dict[_Identity, str] = {}
    token = _inputs.set(inputs)
    try:
        yield
    finally:
        _inputs.reset(token)
    for path in written:
        if (identity := _identity(path)) and (name := inputs.get(identity)):
            also = "" if name == str(path) else f" ({name})"
            raise UserError(f"--out would replace the input, {path}{also}. Choose another --out.")


def note_input(file: Path | int, name: str | None = None) -> None:
    """Count a path, or the file behind a descriptor, among the inputs of `sparing_inputs`."""
    if (inputs := _inputs.get()) is not None and (identity := _identity(file)):
        inputs.setdefault(identity, name or str(file))


def _identity(file: Path | int) -> _Identity | None:
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
        return status.st_dev, status.st_ino
    return None
