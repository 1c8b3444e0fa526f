"""Time and peak memory on a large corpus: to the end of the first step, and of `score`. Linux only.

python -m scripts.stress.scale
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import summarize
from scripts.stress.measure import measure
from summarize.runtime.files import json_line, write_lines

MB = 10**6
# Words in a source and in a summary: about those of CNN/DailyMail.
SOURCE_WORDS, SUMMARY_WORDS = 700, 50
FEW_PAIRS, LONGEST_SUMMARY = 2000, 30_000
TINY = """
import sys, pathlib, transformers
from summarize.models.tiny import save_tiny
tokenizer = transformers.AutoTokenizer.from_pretrained("facebook/bart-base")
save_tiny("bart", tokenizer, pathlib.Path(sys.argv[1]))
"""


def sample_words() -> list[str]:
    return [word for pair in summarize.load_dataset("sample")[0] for word in pair.chq.split()]


def made_up(count: int) -> Iterator[dict[str, str]]:
    """Yield sources of the sample's words with log-normal lengths, and summaries of theirs."""
    draw, words = random.Random(0), sample_words()

    def some(among: list[str], usual: int) -> list[str]:
        return draw.choices(
            among, k=1 + min(3 * usual, int(usual * draw.lognormvariate(-0.1, 0.45)))
        )

    for _ in range(count):
        source = some(words, SOURCE_WORDS)
        texts = source, some(source, SUMMARY_WORDS), some(source, SUMMARY_WORDS)
        yield dict(zip(("chq", "faq", "prediction"), map(" ".join, texts), strict=True))


def report(name: str, data: Path, *command: object, until: str | None = None) -> None:
    found = measure(*command, until=until)
    assert until in found.messages if until else found.status == 0, found.messages
    sizes = (f"{size / MB:,.0f} MB" for size in (data.stat().st_size, found.peak))
    print(f"| {name} | {' | '.join(sizes)} | {found.seconds:.1f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=200_000, help="pairs to train on")
    parser.add_argument("--score", type=int, default=50_000, help="pairs to score")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, model, out = (Path(scratch, name) for name in ("pairs.jsonl", "tiny", "run"))
        os.environ["HF_ASSETS_CACHE"] = str(Path(scratch, "cache"))
        print("| command | file | peak memory | time |")
        if args.train:
            # A tiny model with the real tokenizer, so that the model does not hide the data's cost.
            subprocess.run([sys.executable, "-c", TINY, model], check=True)
            train = ("train", "--data", data, "--model", model, "--out", out, "--overwrite")
            for count, starts in ((FEW_PAIRS, ["first"]), (args.train, ["first", "second"])):
                write_lines(data, map(json_line, made_up(count)))
                for start in starts:
                    name = f"train, {count:,} pairs, {start} start"
                    report(name, data, *train, "--batch-size", 32, until="step 1/")
        for count in (FEW_PAIRS, args.score) if args.score else ():
            write_lines(data, map(json_line, made_up(count)))
            files = ("--predictions", data, "--references", data, "--out", Path(scratch, "scored"))
            report(f"score, {count:,} pairs", data, "score", *files, "--overwrite")
        draw, words = random.Random(0), sample_words()
        pair = {
            key: " ".join(draw.choices(words, k=LONGEST_SUMMARY)) for key in ("faq", "prediction")
        }
        write_lines(data, [json_line(pair)])
        name = f"score, one pair of {LONGEST_SUMMARY:,} words"
        report(name, data, "score", "--predictions", data, "--references", data)


if __name__ == "__main__":
    main()
