"""`predict`'s peak memory as its input grows, and a report of 50,000 examples. Linux only.

python -m scripts.stress.outputs
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import sync_playwright

from scripts.stress.measure import Measured, measure
from scripts.stress.scale import MB, QUESTIONS, write_pairs
from summarize.config.schema import Reading
from summarize.data.corpus.reader import Reader
from summarize.evaluation.result import Evaluation, Prediction
from summarize.evaluation.words import opening_words
from summarize.runs.evaluation import EvaluationFolder

TINY = """
import sys, pathlib
from summarize.batching.loaders import WORDS
from summarize.models.tiny import save_tiny, word_tokenizer
save_tiny("bart", word_tokenizer("bart", WORDS), pathlib.Path(sys.argv[1]))
"""


def run(*arguments: object) -> Measured:
    found = measure(*arguments)
    assert found.status == 0, found.messages
    return found


def in_the_browser(report: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        actions: dict[str, Callable[[], object]] = {
            "Opening": lambda: page.goto(report.as_uri()),
            "Sorting": lambda: page.select_option("#order", label="Longest source first"),
            "The first search": lambda: page.fill("#search", "knee"),
            "The next": lambda: page.fill("#search", "knee pain"),
            "Filtering": lambda: page.select_option("#filter-0", index=1),
        }
        for name, action in actions.items():
            started = time.perf_counter()
            action()
            shown = page.inner_text("#count")
            print(f"{name}: {time.perf_counter() - started:.2f} s ({shown})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--examples", type=int, default=50_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, model, out = (Path(scratch, name) for name in ("pairs.jsonl", "tiny", "out"))
        # A tiny model that reads and writes little, so that a million lines take minutes.
        subprocess.run([sys.executable, "-c", TINY, model], check=True)
        given = ("--model", model, "--data", data, "--beams", 1, "--max-source-length", 6)
        for count in args.lines:
            size = write_pairs(data, count, QUESTIONS).stat().st_size
            written = ("--out", f"{out}.csv", "--overwrite")
            found = run("predict", *given, "--max-target-length", 3, *written)
            figures = f"{size / MB:,.0f} MB | {found.seconds:.0f} s | {found.peak / MB:,.0f} MB"
            print(f"| {count:,} | {figures} |", flush=True)
        if args.examples:
            pairs = Reader(Reading()).pairs([write_pairs(data, args.examples, QUESTIONS)])
            texts = (f"{opening_words(p.faq, 4)} {opening_words(p.chq, 6)}" for p in pairs)
            EvaluationFolder(out).write(
                Evaluation("none", "test", pairs, [*map(Prediction, texts)], {})
            )
            seconds, size = run("report", out).seconds, (out / "report.html").stat().st_size
            print(f"\nThe report takes {seconds:.0f} s to write, and has {size / MB:.0f} MB.")
            in_the_browser(out / "report.html")


if __name__ == "__main__":
    main()
