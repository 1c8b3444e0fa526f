"""MeQSum (Ben Abacha and Demner-Fushman, ACL 2019; CC BY 4.0), from its authors' workbook."""

import hashlib
import os
import tempfile
from pathlib import Path
from zipfile import BadZipFile

from summarize.data.splits import split_files
from summarize.errors import UserError
from summarize.files import json_lines, make_folder, write_text
from summarize.messages import log

URL = (
    "https://raw.githubusercontent.com/abachaa/MeQSum/51e36cf65c12602333b6fdc3ae8ecf10430529f7/"
    "MeQSum_ACL2019_BenAbacha_Demner-Fushman.xlsx"
)
SHA256 = "abedd939d5014306ca576522416bf69103e85dc8fcf1668a4099e8b84a39eeea"
CREDIT = (
    'MeQSum: Asma Ben Abacha and Dina Demner-Fushman, "On the Summarization of Consumer Health '
    'Questions", ACL 2019. CC BY 4.0.'
)
# MeQSum has no official split. These are the sizes that the papers use, in the workbook's order.
_FILES = {
    "test.json": slice(0, 500),
    "contrast.noperturb": slice(500, 900),
    "val.json": slice(900, 1000),
}
_COLUMNS = {"id": "File", "chq": "CHQ", "faq": "Summary"}
_ROWS = 1000


def prepare(out: Path, workbook: Path | None = None, *, overwrite: bool = False) -> dict[str, int]:
    """Write the three split files, and return the number of pairs in each."""
    if workbook is None:
        with tempfile.TemporaryDirectory() as folder:
            rows = _read(download(URL, SHA256, Path(folder)))
    else:
        rows = _read(workbook)
        if hashlib.sha256(workbook.read_bytes()).hexdigest() != SHA256:
            log.warning(
                f"{workbook} is not the published workbook (its sha256 differs), so scores on it "
                "may not be comparable with others."
            )

    texts = {out / name: json_lines(rows[part]) for name, part in _FILES.items()}
    for path, text in texts.items():
        if path.exists() and path.read_bytes() != text.encode() and not overwrite:
            raise UserError(f"{path} holds other data. Choose another --out, or pass --overwrite.")
    others = (path for split in ("train", "val", "test") for path in split_files(out, split))
    if other := next((path for path in others if path not in texts), None):
        raise UserError(f"{other} is other data, which MeQSum would hide. Choose another --out.")
    make_folder(out)
    for path, text in texts.items():
        write_text(path, text)
    return {name: len(rows[part]) for name, part in _FILES.items()}


def download(url: str, sha256: str, folder: Path) -> Path:
    import pooch

    log.info(f"Downloading {url}")
    pooch.get_logger().setLevel("WARNING")
    remedy = f"Fetch {url} another way, and pass it with --from WORKBOOK."
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname="MeQSum.xlsx", path=folder))
    except OSError as error:
        raise UserError(f"The download failed ({type(error).__name__}). {remedy}") from error
    except ValueError as error:
        raise UserError(f"The download does not have the expected sha256. {remedy}") from error


def _read(workbook: Path) -> list[dict[str, str]]:
    import openpyxl
    from openpyxl.utils.exceptions import InvalidFileException

    remedy = f"Use an unchanged copy of {URL}"
    try:
        book = openpyxl.load_workbook(os.fspath(workbook), data_only=True)
        header, *body = book["QS"].iter_rows(values_only=True)
        columns = {key: header.index(title) for key, title in _COLUMNS.items()}
    except OSError as error:
        raise UserError(f"Cannot read {workbook}: {error.strerror}. Check --from.") from error
    except (BadZipFile, InvalidFileException, KeyError, ValueError) as error:
        raise UserError(
            f"{workbook} is not a workbook with a sheet QS and columns File, CHQ and Summary. "
            + remedy
        ) from error

    rows = []
    for number, cells in enumerate(body, 2):
        row = {key: str(cells[at] or "").strip() for key, at in columns.items()}
        if row["chq"] and row["faq"]:
            rows.append(row)
        elif any(row.values()):
            raise UserError(f"{workbook}, row {number}: CHQ or Summary is blank. {remedy}")
    if len(rows) != _ROWS:
        raise UserError(f"{workbook} has {len(rows):,} pairs, and MeQSum has {_ROWS:,}. {remedy}")
    return rows
