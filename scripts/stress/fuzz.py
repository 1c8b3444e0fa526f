"""Mutate files of every format. Each must give pairs or a `UserError` that names it.

python -m scripts.stress.fuzz --minutes 10
"""

import argparse
import gzip
import io
import random
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from pathlib import Path

from summarize import UserError
from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.columns import read_column
from summarize.runtime.logging import quietly
from tests.data.writers import WRITERS, delimited, read, with_parts, workbook

PAIRS = [('a, "b"\nc', "é’s µg?"), ("NA", "2"), ("_x000D_ 😀", "third")]
PIECES = [
    *(bytes([byte]) for byte in b'\0\t\n\r "\\,;|:[]{}<>=-0\x80\xff'),
    *(b"null", b"NaN", b"1e999", b"\\ud800", b"\xef\xbb\xbf", b"\xff\xfe", b"sep=", b"[]", b"{}"),
    *(b'"data":', b'"columns":', b'"chq"', b"faq", b"summary", b' r="9"', b' s="9"', b' t="d"'),
]


def mutate(content: bytes, draw: random.Random) -> bytes:
    """Also inside gzip and zip, whose checksums would stop most changes at the door."""
    if content.startswith(b"\x1f\x8b") and draw.random() < 0.7:
        return gzip.compress(mutate(gzip.decompress(content), draw))
    if content.startswith(b"PK") and draw.random() < 0.8:
        archive = zipfile.ZipFile(io.BytesIO(content))
        name = draw.choice([*archive.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
        return with_parts(content, {name: mutate(archive.read(name), draw)})
    for _ in range(draw.choice([1, 1, 2, 5])):
        at, other = (draw.randint(0, len(content)) for _ in range(2))
        added = [b"", draw.choice(PIECES), draw.randbytes(2), content[other : other + 30]]
        dropped = draw.choice([0, 0, 0, 1, 1, 4, 20, len(content)])
        content = content[:at] + draw.choice(added) + content[at + dropped :]
    return content


def attempt(path: Path, draw: random.Random) -> str:
    try:
        if draw.random() < 0.2:
            read_column(str(path), fields.source(Reading()), Reading())
        else:
            pairs = read(path, skip_invalid=draw.random() < 0.5)
            assert all(text and text == text.strip() for pair in pairs for text in pair)
    except UserError as error:
        assert path.name in str(error), error
        return "refused"
    return "read"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    seeds = {name: write(PAIRS) for name, write in WRITERS.items()}
    seeds["titled.xlsx"] = workbook([["Title"], ["chq", "faq"], ["=A1", 1.5], ["a", True]])
    seeds["windows.csv"] = ("Title\r\n" + delimited(PAIRS[:2])).encode("cp1252")
    draw, counts, slowest = random.Random(args.seed), Counter[str](), 0.0
    end, faults = time.monotonic() + 60 * args.minutes, set()

    with tempfile.TemporaryDirectory() as scratch, quietly():
        while (started := time.monotonic()) < end:
            name = draw.choice(list(seeds))
            path = Path(scratch, name if draw.random() < 0.8 else draw.choice(list(seeds)))
            path.write_bytes(content := mutate(seeds[name], draw))
            try:
                counts[attempt(path, draw)] += 1
            except Exception as error:
                counts["crashed"] += 1
                if (place := str(traceback.extract_tb(error.__traceback__)[-1])) not in faults:
                    faults.add(place)
                    print(f"{path.name}: {content[:600]!r}\n{traceback.format_exc(-3)}", flush=True)
            slowest = max(slowest, time.monotonic() - started)
    print(f"{counts.total():,} files: {dict(counts)}; the slowest took {slowest:.1f} s")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
