"""Time and peak memory up to the end of the first step, as the data grows. Linux only.

python -m scripts.stress.scale
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import summarize
from scripts.stress.measure import measure
from summarize.runtime.files import json_line, write_lines

MB = 10**6
# Words in a source and in a summary: about those of MeQSum, and of CNN/DailyMail.
QUESTIONS, NEWS = (60, 10), (700, 50)
TINY = """
import sys, pathlib, transformers
from summarize.models.tiny import save_tiny
tokenizer = transformers.AutoTokenizer.from_pretrained("facebook/bart-base")
save_tiny("bart", tokenizer, pathlib.Path(sys.argv[1]))
"""


def write_pairs(path: Path, count: int, lengths: tuple[int, int]) -> Path:
    """Texts of the sample's words in random order, with log-normal lengths."""
    draw = random.Random(0)
    words = [word for pair in summarize.load_dataset("sample")[0] for word in pair.chq.split()]

    def text(usual: int) -> str:
        return " ".join(draw.choices(words, k=1 + int(usual * draw.lognormvariate(-0.1, 0.45))))

    rows = ({"chq": text(lengths[0]), "faq": text(lengths[1])} for _ in range(count))
    write_lines(path, map(json_line, rows))
    return path


def main() -> int:

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="*", default=[100_000, 300_000, 1_000_000])
    parser.add_argument("--news", type=int, default=30_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, model, out = (Path(scratch, name) for name in ("pairs.jsonl", "tiny", "run"))
        train = ("train", "--data", data, "--out", out, "--overwrite")
        # A tiny model with the real tokenizer, so that the model's memory does not hide the data's.
        subprocess.run([sys.executable, "-c", TINY, model], check=True)
        floor = None
        print("| pairs | file | time | peak memory | above the first row, against the file |")
        for count in [1000, *args.pairs] if args.pairs else []:
            size = write_pairs(data, count, QUESTIONS).stat().st_size
            found = measure(*train, "--model", model, "--batch-size", 32, until="step 1/")
            assert "step 1/" in found.messages, found.messages
            floor = floor or found.peak
            print(
                f"| {count:,} | {size / MB:,.0f} MB | {found.seconds:.0f} s | "
                f"{found.peak / MB:,.0f} MB | {(found.peak - floor) / size:.1f}× |",
                flush=True,
            )
        if args.news:
            size = write_pairs(data, args.news, NEWS).stat().st_size
            found = measure(*train, until="step 1/")
            print(f"\n{found.messages}{size / MB:,.0f} MB of news-length pairs, default settings:")
            print(f"{found.seconds:.0f} s, {found.peak / MB:,.0f} MB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
