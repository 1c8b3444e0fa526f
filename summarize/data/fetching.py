"""Reading a data set of the catalogue, from its authors' repository or from a local copy."""

import hashlib
import tempfile
from pathlib import Path, PurePosixPath
from typing import Any

from summarize.config import Reading
from summarize.data import fields, rows
from summarize.data.catalogue import DataSet, Published
from summarize.data.formats import open_table
from summarize.data.inputs import note_input
from summarize.data.source import Source
from summarize.data.table import Row, Unusable, text_of
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

Record = dict[str, Any]


def read_splits(data: DataSet, local: Path | None) -> dict[str, list[Record]]:
    """The records of each prepared file, by its name."""
    files, found = data.files, {}
    if local is None:
        with tempfile.TemporaryDirectory() as folder:
            found = {f: _read(data, f, _download(data, f, Path(folder))) for f in files}
    else:
        for file in files:
            path = local if len(files) == 1 and not local.is_dir() else _find(data, file, local)
            note_input(path)
            found[file] = _read(data, file, path)
            if hashlib.sha256(path.read_bytes()).hexdigest() != file.sha256:
                noun = "workbook" if file.name.endswith(".xlsx") else "file"
                log.warning(
                    f"{path} is not the published {noun} (its sha256 differs), so scores on it "
                    "may not be comparable with others."
                )
    return {name: found[split.file][split.rows] for name, split in data.splits.items()}


def _download(data: DataSet, file: Published, folder: Path) -> Path:
    """Fetch a file into `folder`, and check its sha256."""
    import pooch

    log.info(f"Downloading {(url := data.url(file))}")
    pooch.get_logger().setLevel("WARNING")
    urls = map(data.url, data.files)
    remedy = "Save these in a folder another way, and pass it with --from:\n  " + "\n  ".join(urls)
    try:
        return Path(pooch.retrieve(url, f"sha256:{file.sha256}", fname=file.name, path=folder))
    except OSError as error:
        raise UserError(f"The download failed ({type(error).__name__}). {remedy}") from error
    except ValueError as error:
        raise UserError(f"The download does not have the expected sha256. {remedy}") from error


def _find(data: DataSet, file: Published, folder: Path) -> Path:
    """The file in a clone of the repository, or in any of the folders on the way down to it."""
    parts = PurePosixPath(file.path).parts
    places = (folder.joinpath(*parts[start:]) for start in range(len(parts)))
    if found := next((path for path in places if path.is_file()), None):
        return found
    fault = f"{folder} holds no {file.name}" if folder.is_dir() else f"{folder} is not a folder"
    raise UserError(
        f"{fault}. Give --from a folder with {data.title}'s files, or a clone of "
        f"github.com/{data.repository}."
    )


def _read(data: DataSet, file: Published, path: Path) -> list[Record]:
    remedy = f"Use an unchanged copy of {data.url(file)}"
    names, reading = (data.id, data.source, data.summary), Reading(target_field=data.summary)
    wants = [fields.want(name, "--from", name) for name in names]
    with open_table(Source.of_file(path), wants) as table:
        if lacking := [name for name in (*names, *data.others) if name not in table.fields]:
            raise UserError(f"{path} lacks the fields {fields.listed(lacking)}. {remedy}")
        # Texts are taken as `train` takes them, so that both kinds of file give the same pairs.
        source = rows.Sources(table, data.source, reading, None)
        summaries = rows.Summaries(
            table, fields.target(reading), data.summary, reading, scored=True
        )

        def record(row: Row) -> Record:
            try:
                return {
                    "id": text_of(table, row, data.id),
                    **{name: text_of(table, row, name, may_be_blank=True) for name in data.others},
                    data.source.lower(): source(row),
                    "faq": texts if (texts := summaries(row))[1:] else texts[0],
                }
            except Unusable as fault:
                raise UserError(f"{table.place(row[0])}: {fault.cause}. {remedy}") from None

        records = list(map(record, table.rows(None)))
    if not records or file.rows not in (None, len(records)):
        theirs = f", and {data.title} has {file.rows:,}" if file.rows else ""
        raise UserError(f"{path} has {len(records):,} pairs{theirs}. {remedy}")
    return records
