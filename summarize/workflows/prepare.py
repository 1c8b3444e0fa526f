"""`prepare` and `negatives`: write a data set's splits, or its pairs with hard negatives."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from summarize.config.schema import Config, Reading
from summarize.data import fields
from summarize.data.catalogue import DATA_SETS, DataSet, Published
from summarize.data.corpus.layout import check_nothing_hidden, find, locate
from summarize.data.corpus.negatives import FILES, write_negatives
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.rows import SourceReader, SummaryReader, as_id
from summarize.data.corpus.splits import Corpus, divide
from summarize.data.formats import open_table
from summarize.data.pairs import Pairs, records
from summarize.data.source import Source
from summarize.data.table import Row, Unusable, as_text, for_json, text_of
from summarize.runs.destinations import check_free, check_unowned
from summarize.runtime.errors import UserError
from summarize.runtime.files import (
    json_line,
    json_lines,
    make_folder,
    note_input,
    sha256,
    sparing_inputs,
    write_lines,
    write_text,
)
from summarize.runtime.logging import log

Record = dict[str, Any]


def prepare(
    data: str, out: Path, reading: Reading, by: str | None, *, overwrite: bool = False
) -> dict[str, int]:
    """Split one file into three, with each row's other fields. Return the pairs in each."""
    check_unowned(out)
    layout = find(data, reading)
    if not (layout.is_whole or {*layout.parts, *layout.ambiguous} == {"train"}):
        layout.split("train")  # Refuses a folder that has no training split.
        raise UserError(f"{layout.name} is split already. Give it to `train`, or name one file.")
    parts, others = layout.split("train"), list[bytes]()
    paths = {name: out / f"{name}.jsonl" for name in ("train", "val", "test")}
    with sparing_inputs(paths.values()):
        for path in layout.files():
            note_input(path)
    check_nothing_hidden(out, list(paths.values()))
    check_free(out, [path.name for path in paths.values()], overwrite)

    def keep(row: Mapping[str, Any], used: Sequence[str]) -> None:
        others.append(_other_fields(row, used))

    reader = Reader(reading)
    found = reader.grouped(parts, by, keep, marked=True, drawn=True)
    divided = divide(found, layout.name, by, test=True)
    held_out = np.concatenate([one.groups for name, one in divided.items() if name != "train"])
    if by and (shared := np.isin(divided["train"].groups, held_out).sum()):
        raise UserError(
            f"The rows of {layout.name} name their splits, and {shared:,} training rows share "
            f"their {by!r} with held-out rows. Pass --no-infer-splits to draw new splits. `train` "
            "with --split-by keeps these splits, and leaves those rows out."
        )
    splits = {name: one.pairs for name, one in divided.items() if one.pairs}
    reader.check_target_fields()
    make_folder(out)
    for name, path in paths.items():
        if name in splits:
            write_lines(path, map(json_line, _rows(splits[name], others, apart=name == "train")))
        else:
            path.unlink(missing_ok=True)
            log.warning(f"No pair fell to the {name} split, so {path} is not written.")
    return {path.name: len(splits[name]) for name, path in paths.items() if name in splits}


def _other_fields(row: Mapping[str, Any], used: Sequence[str]) -> bytes:
    """Return a row without the fields that its pair `used`, as JSON to save memory."""
    respelt = {fields.plain(name) for name in used if name not in row}
    rest = {
        f"original_{key}" if key in ("chq", "faq") else key: for_json(value)
        for key, value in row.items()
        if key not in used and fields.plain(key) not in respelt
    }
    return json.dumps(rest).encode()


def _rows(pairs: Pairs, others: Sequence[bytes], *, apart: bool) -> Iterator[dict[str, Any]]:
    """Yield each pair with its row's other fields. With `apart`, each reference has a row."""
    for record, at in zip(records(pairs), pairs.rows.tolist(), strict=True):
        rest = json.loads(others[at])
        if "id" in record and as_id(as_text(rest.get("id", record["id"]))) != record["id"]:
            rest["original_id"] = rest.pop("id")
        several = apart and isinstance(record["faq"], list)
        for summary in record["faq"] if several else [record["faq"]]:
            yield record | {"faq": summary} | rest


def prepare_public(name: str, out: Path, local: Path | None, *, overwrite: bool) -> dict[str, int]:
    """Write the three splits of a data set in the catalogue. Return the pairs in each."""
    check_unowned(out)
    data = DATA_SETS[name]
    paths = [out / file for file in data.splits]
    with sparing_inputs(paths):  # Said first, since such a file is seldom the data set.
        if local:
            note_input(local)
    with sparing_inputs(paths):
        found = {file: _read_file(data, file, local) for file in data.files}
    splits = {name: found[split.file][split.rows] for name, split in data.splits.items()}
    texts = {out / file: json_lines(rows) for file, rows in splits.items()}
    for path, text in texts.items():
        if path.exists() and path.read_bytes() != text.encode() and not overwrite:
            raise UserError(f"{path} holds other data. Choose another --out, or pass --overwrite.")
    check_nothing_hidden(out, paths)
    make_folder(out)
    for path, text in texts.items():
        write_text(path, text)
    log.info(f"{data.title}: {data.credit}")
    return {file: len(rows) for file, rows in splits.items()}


def _read_file(data: DataSet, file: Published, local: Path | None) -> list[Record]:
    """Return the records of a published file, from a download or from the copy in --from."""
    if local is None:
        with tempfile.TemporaryDirectory() as folder:
            return _records(data, file, _download(data, file, Path(folder)))
    path = local if len(data.files) == 1 and not local.is_dir() else _find(data, file, local)
    note_input(path)
    found = _records(data, file, path)
    if sha256(path) != file.sha256:
        noun = "workbook" if file.name.endswith(".xlsx") else "file"
        log.warning(
            f"{path} is not the published {noun} (its sha256 differs), so scores on it may not be "
            "comparable with others."
        )
    return found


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
    """Find the file in a clone of the repository, or in any folder on the way down to it."""
    parts = PurePosixPath(file.path).parts
    places = (folder.joinpath(*parts[start:]) for start in range(len(parts)))
    if found := next((path for path in places if path.is_file()), None):
        return found
    fault = f"{folder} holds no {file.name}" if folder.is_dir() else f"{folder} is not a folder"
    raise UserError(
        f"{fault}. Give --from a folder with {data.title}'s files, or a clone of "
        f"github.com/{data.repository}."
    )


def _records(data: DataSet, file: Published, path: Path) -> list[Record]:
    remedy = f"Use an unchanged copy of {data.url(file)}"
    names, reading = (data.id, data.source, data.summary), Reading(target_field=data.summary)
    wants = [fields.want(name, "--from", name) for name in names]
    with open_table(Source.of_file(path), wants) as table:
        if lacking := [name for name in (*names, *data.others) if name not in table.fields]:
            raise UserError(f"{path} lacks the fields {fields.listed(lacking)}. {remedy}")
        # Texts are taken as `train` takes them, so that both kinds of file give the same pairs.
        source = SourceReader(table, data.source, reading)
        summaries = SummaryReader(table, fields.target(reading), data.summary, reading, scored=True)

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

        found = list(map(record, table.rows(None)))
    if not found or file.rows not in (None, len(found)):
        theirs = f", and {data.title} has {file.rows:,}" if file.rows else ""
        raise UserError(f"{path} has {len(found):,} pairs{theirs}. {remedy}")
    return found


def prepare_negatives(data: str, config: Config, out: Path) -> dict[str, int]:
    """Write the training split in QFCL's two halves, and the other splits beside them.

    So the folder is whole, and `train` never draws a second split from the first.
    """
    check_unowned(out)
    corpus, path = Corpus(config), locate(data)
    in_place = path is not None and path.resolve() == out.resolve()
    others = [] if in_place else ["val", "test"]
    taken = [name for name in (*FILES, *(f"{s}.jsonl" for s in others)) if (out / name).exists()]
    with sparing_inputs(out / name for name in taken):
        train, held_out = corpus.split("train"), {f"{s}.jsonl": corpus.split(s) for s in others}
    if in_place and corpus.drawn:
        raise UserError(f"{out} has no validation split, and needs one now. Choose another --out.")
    check_free(out, taken, config.output.overwrite)
    if not in_place:
        check_nothing_hidden(out, [out / name for name in taken])
    make_folder(out)
    counts = write_negatives(train, out)
    for name, pairs in held_out.items():
        if pairs:
            write_lines(out / name, map(json_line, records(pairs)))
            counts[name] = len(pairs)
        else:
            (out / name).unlink(missing_ok=True)
    return counts
