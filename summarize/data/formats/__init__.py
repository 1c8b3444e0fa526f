"""The file formats, a module each. The content says which a file is; its name settles doubts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from summarize.data.fields import Want
from summarize.data.formats.delimited import DELIMITED_SUFFIXES, read_delimited
from summarize.data.formats.json_files import JSON_SUFFIXES, is_json, read_json
from summarize.data.formats.parquet import read_parquet
from summarize.data.formats.workbook import read_workbook
from summarize.data.source import Source
from summarize.data.table import Table, nothing
from summarize.runtime.errors import UserError


class TextFormat(NamedTuple):
    """A format of text files, which may be in any encoding, and gzipped."""

    suffixes: tuple[str, ...]
    fits: Callable[[Source], bool]
    read: Callable[[Source, Sequence[Want]], Table]


class BinaryFormat(NamedTuple):
    """A format that is known by its first bytes, its `mark`, and is read from the open file."""

    suffix: str
    mark: bytes
    read: Callable[[Source, BinaryIO, Sequence[Want]], Table]


# The first that fits reads a file. In a folder, an earlier suffix is preferred to a later one.
TEXT = (
    TextFormat(JSON_SUFFIXES, is_json, read_json),
    TextFormat(DELIMITED_SUFFIXES, lambda _: True, read_delimited),
)
BINARY = (
    BinaryFormat(".parquet", b"PAR1\x15", read_parquet),
    BinaryFormat(".xlsx", b"PK\x03\x04", read_workbook),
)
TEXT_SUFFIXES = tuple(suffix for one in TEXT for suffix in one.suffixes)
BINARY_SUFFIXES = tuple(one.suffix for one in BINARY)

_UNPACK, _SAVE = "Unpack it, or use gzip.", "Save its table as JSON Lines, CSV or Parquet."
_NOT_READ = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull`.",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as a plain .xlsx.",
    b"\x1f\x8b": "compressed twice. Unpack it once.",
    b"BZh91AY": f"a bzip2 file. {_UNPACK}",
    b"\xfd7zXZ": f"an xz file. {_UNPACK}",
    b"\x28\xb5\x2f\xfd": f"a Zstandard file. {_UNPACK}",
    b"7z\xbc\xaf": f"a 7-Zip archive. {_UNPACK}",
    b"ARROW1\0": f"an Arrow file. {_SAVE}",
    b"\xff\xff\xff\xff": "an Arrow file. Name the saved data set's folder.",
    b"SQLite format 3\0": f"a database. {_SAVE}",
    b"\x80\x04\x95": f"a pickle, which could run code. {_SAVE}",
    b"\x80\x05\x95": f"a pickle, which could run code. {_SAVE}",
    b"%PDF-": f"a PDF. {_SAVE}",
}


def binary_format(source: Source) -> BinaryFormat | None:
    """The file's binary format, or None for text. A known kind that is not read is refused."""
    for mark, what in _NOT_READ.items():
        if source.head.startswith(mark):
            raise UserError(f"{source.name} is {what}")
    if source.head[257:263] in (b"ustar\0", b"ustar "):
        raise UserError(f"{source.name} is a tar archive. Unpack it, and name the folder.")
    found = next((one for one in BINARY if source.head.startswith(one.mark)), None)
    if found and source.gzipped:
        raise UserError(f"{source.name} is not text inside, and is read only unpacked. Run gunzip.")
    return found


@contextmanager
def open_table(source: Source, wants: Sequence[Want]) -> Iterator[Table]:
    """Open a file of any format as a table. The header is the row that names the `wants`."""
    if binary := binary_format(source):
        with source.stored() as file:
            yield binary.read(source, file, wants)
    elif source.suffix in BINARY_SUFFIXES and source.head:
        raise UserError(f"{source.name} is not really a {source.suffix} file. Export it again.")
    elif not (opening := source.opening()):
        yield nothing(source.name)
    elif opening[:20].lower().startswith(("<!doctype html", "<html")):
        raise UserError(f"{source.name} is a web page, not the data. Download the raw file.")
    else:
        yield next(one for one in TEXT if one.fits(source)).read(source, wants)
