"""Give the reader input past each limit, under a 2 GB cap, and time the refusal. Linux only.

python -m scripts.stress.limits
"""

import gzip
import io
import multiprocessing
import os
import sys
import tempfile
import zipfile
from pathlib import Path

from scripts.stress.measure import measure

MB = 10**6


def write_cases(folder: Path) -> None:
    import pyarrow
    from pyarrow.parquet import write_table

    from tests.data.writers import as_excel_saves, with_parts

    def write(name: str, head: bytes, body: bytes, times: int = 1) -> None:
        with (folder / name).open("wb") as file:
            file.writelines([head, *[body] * times])

    def parquet(name: str, text: str | None, rows: int) -> None:
        column = pyarrow.DictionaryArray.from_arrays(
            pyarrow.repeat(text and 0, rows).cast("int8"), [text or ""]
        )
        write_table(
            pyarrow.table({"chq": column, "faq": column}), folder / name, compression="zstd"
        )

    good, letters = b'{"chq": "a", "faq": "b"}\n', b"a" * MB
    write("record.jsonl", good + b'{"chq": "', letters, 500)
    write("record-first.jsonl", b'{"chq": "', letters, 500)
    write("record.json", b'[{"chq": "', letters, 500)
    write("record.csv", b"chq,faq\n", letters, 500)
    write("record-no-header.csv", b"", letters, 500)
    write("record-open-quote.csv", b'chq,faq\n"', b"some words\n" * 100_000, 400)
    write("record.source", b"", letters, 500)
    write("record.target", b"a", b"")
    write("record.xlsx", as_excel_saves([(os.urandom(6 * MB).hex(), "b")]), b"")
    parquet("record.parquet", "a" * 11 * MB, 1)
    write("nesting.jsonl", good, b"[" * MB)
    write("nesting.json", b"", b'{"a":' * MB, 20)
    write("expansion.jsonl.gz", gzip.compress(good), gzip.compress(good * 400_000), 2000)
    parquet("expansion.parquet", "a" * MB, 100_000)
    parquet("expansion-of-nulls.parquet", None, 50 * MB)
    book = as_excel_saves([("a", "b")])
    write("expansion.xlsx", with_parts(book, {"xl/sharedStrings.xml": b"<a>" * 300 * MB}), b"")
    large = io.BytesIO(book)
    with (
        zipfile.ZipFile(large, "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/more.xml", "w", force_zip64=True) as part,
    ):
        for _ in range(2100):
            part.write(os.urandom(MB // 50) + bytes(MB - MB // 50))
    write("size.xlsx", large.getvalue(), b"")
    (folder / "pipe").symlink_to("/dev/zero")


def main() -> int:
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        # In another process, since a child's peak memory starts at its parent's.
        (writer := multiprocessing.Process(target=write_cases, args=[Path(scratch)])).start()
        writer.join()
        for path in sorted(Path(scratch).iterdir()):
            found = measure("inspect", "--data", path, "--pairs", cap=2000 * MB)
            good = found.status == 2 and "limit of" in found.messages and found.seconds < 5
            failed |= not good
            print(
                f"{'ok  ' if good else 'FAIL'} {path.name:28} {found.seconds:4.1f} s "
                f"{found.peak / MB:6,.0f} MB" + ("" if good else f"\n{found.messages[-500:]}")
            )
    return int(failed or writer.exitcode != 0)


if __name__ == "__main__":
    sys.exit(main())
