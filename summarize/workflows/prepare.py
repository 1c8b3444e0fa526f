"""`prepare` and `negatives`: the splits that `train` would use, as files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from summarize.config import Config, Reading
from summarize.data import drawing, fields
from summarize.data.catalogue import DATA_SETS
from summarize.data.fetching import read_splits
from summarize.data.inputs import note_input, sparing_inputs
from summarize.data.layout import check_nothing_hidden, find, locate
from summarize.data.negatives import FILES, write_negatives
from summarize.data.pairs import Pairs, records
from summarize.data.reader import Reader
from summarize.data.rows import as_id
from summarize.data.splits import Corpus
from summarize.data.values import as_text, for_json
from summarize.runs.destinations import check_free, check_unowned
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line, json_lines, make_folder, write_lines, write_text
from summarize.runtime.logging import log


def prepare(
    data: str, out: Path, reading: Reading, by: str | None, *, overwrite: bool = False
) -> dict[str, int]:
    """Split one file into three, with each row's other fields. Return the pairs in each."""
    check_unowned(out)
    layout = find(data, reading)
    if not (layout.is_whole or {*layout.parts, *layout.ambiguous} == {"train"}):
        layout.split("train")
        raise UserError(f"{layout.name} is split already. Give it to `train`, or name one file.")
    parts, others = layout.split("train"), list[bytes]()
    paths = {name: out / f"{name}.jsonl" for name in ("train", "val", "test")}
    with sparing_inputs(paths.values()):
        for path in layout.files():
            note_input(path)
    check_nothing_hidden(out, list(paths.values()))
    check_free(out, [path.name for path in paths.values()], overwrite)

    def keep(row: Mapping[str, Any], names: Sequence[str]) -> None:
        used = {fields.plain(name) for name in names if name not in row}
        rest = {
            f"original_{key}" if key in ("chq", "faq") else key: for_json(value)
            for key, value in row.items()
            if key not in names and fields.plain(key) not in used
        }
        others.append(json.dumps(rest).encode())

    reader = Reader(reading)
    found = reader.grouped(parts, by, keep, marked=True, drawn=True)
    divided = drawing.divide(found, layout.name, by, test=True)
    splits = {name: divided[name].pairs if name in divided else Pairs() for name in paths}
    reader.check_target_fields()
    make_folder(out)
    for name, pairs in splits.items():
        if pairs:
            write_lines(paths[name], map(json_line, _rows(pairs, others, apart=name == "train")))
        else:
            paths[name].unlink(missing_ok=True)
            log.warning(f"No pair fell to the {name} split, so {paths[name]} is not written.")
    return {paths[name].name: len(pairs) for name, pairs in splits.items() if pairs}


def prepare_public(name: str, out: Path, local: Path | None, *, overwrite: bool) -> dict[str, int]:
    """Write the three splits of a data set in the catalogue. Return the pairs in each."""
    check_unowned(out)
    data = DATA_SETS[name]
    paths = [out / file for file in data.splits]
    with sparing_inputs(paths):  # Said first, since such a file is seldom the data set.
        if local:
            note_input(local)
    with sparing_inputs(paths):
        splits = read_splits(data, local)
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


def _rows(pairs: Pairs, others: Sequence[bytes], *, apart: bool) -> Iterator[dict[str, Any]]:
    """Each pair with its row's `others`. With `apart`, each reference has a row of its own."""
    for record, at in zip(records(pairs), pairs.rows.tolist(), strict=True):
        rest = json.loads(others[at])
        if "id" in record and as_id(as_text(rest.get("id", record["id"]))) != record["id"]:
            rest["original_id"] = rest.pop("id")
        several = apart and isinstance(record["faq"], list)
        for summary in record["faq"] if several else [record["faq"]]:
            yield record | {"faq": summary} | rest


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
    check_free(out, taken, config.overwrite)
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
