"""MeQSum (Ben Abacha and Demner-Fushman, ACL 2019; CC BY 4.0), from its authors' workbook."""

import hashlib
import tempfile
from pathlib import Path

from summarize.data import fields
from summarize.data.formats import open_table
from summarize.data.layout import check_nothing_hidden
from summarize.data.source import Source
from summarize.data.table import Unusable, text_of
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_lines, make_folder, write_text
from summarize.runtime.logging import log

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
FILES = {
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

    texts = {out / name: json_lines(rows[part]) for name, part in FILES.items()}
    for path, text in texts.items():
        if path.exists() and path.read_bytes() != text.encode() and not overwrite:
            raise UserError(f"{path} holds other data. Choose another --out, or pass --overwrite.")
    check_nothing_hidden(out, list(texts))
    make_folder(out)
    for path, text in texts.items():
        write_text(path, text)
    return {name: len(rows[part]) for name, part in FILES.items()}


def download(url: str, sha256: str, folder: Path) -> Path:
    """Fetch the workbook into `folder`, and check its sha256."""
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
    remedy = f"Use an unchanged copy of {URL}"
    wants = [fields.want(key, "--from", title) for key, title in _COLUMNS.items()]
    rows = []
    with open_table(Source.of_file(workbook), wants) as table:
        if not set(_COLUMNS.values()) <= set(table.fields):
            raise UserError(f"{workbook} has no columns File, CHQ and Summary. {remedy}")
        for row in table.rows(None):
            try:
                rows.append({key: text_of(table, row, title) for key, title in _COLUMNS.items()})
            except Unusable as fault:
                raise UserError(f"{table.place(row[0])}: {fault.cause}. {remedy}") from None
    if len(rows) != _ROWS:
        raise UserError(f"{workbook} has {len(rows):,} pairs, and MeQSum has {_ROWS:,}. {remedy}")
    return rows
