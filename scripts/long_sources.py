"""Time and peak memory of a training step and of decoding, by the length of a source.

Each figure is from a process of its own. Run nothing else meanwhile.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context

import summarize
from summarize.runtime.logging import aligned, quietly

_SUMMARY_TOKENS = 128


def text(tokens: int) -> str:
    """Sample questions strung together, which have more than this many tokens."""
    words = " ".join(pair.chq for pair in summarize.load_dataset("sample")[0]).split()
    return " ".join(islice(cycle(words), tokens))


def train(model: str, tokens: int) -> float:
    """The second step, since the first also makes the optimizer's state."""
    with tempfile.TemporaryDirectory() as out:
        run = summarize.train(
            model=model,
            data=[(text(tokens), text(_SUMMARY_TOKENS))],
            val_data=[("A short source.", "Short.")],
            max_source_length=tokens,
            max_target_length=_SUMMARY_TOKENS,
            max_steps=2,
            validate_every=2,
            beams=1,
            gradient_checkpointing=True,
            save_minutes=0,
            no_test=True,
            device="cpu",
            out=out,
        )
        return run.read_metrics()[1]["seconds"]


def decode(model: str, tokens: int) -> float:
    limits = {"max_source_length": tokens, "max_target_length": _SUMMARY_TOKENS}
    summarizer = summarize.Summarizer.load(model, **limits, source_window=1024, device="cpu")
    summarizer(["The first call checks the fast search."], max_target_length=4, min_length=0)
    source, started = text(tokens), time.perf_counter()
    summarizer([source], beams=4, min_length=_SUMMARY_TOKENS)
    return time.perf_counter() - started


def measured(job: str, model: str, tokens: int) -> list[str]:
    with quietly():
        seconds = {"train": train, "decode": decode}[job](model, tokens)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return [f"{seconds:.1f} s", f"{peak / 1024 ** (3 if sys.platform == 'darwin' else 2):.1f} GiB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="facebook/bart-base")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1000, 4000, 16000])
    args = parser.parse_args()
    rows = [["source tokens", "training step", "peak memory", "decoding", "peak memory"]]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for tokens in args.tokens:
            jobs = [fresh.submit(measured, job, args.model, tokens) for job in ("train", "decode")]
            rows.append([f"{tokens:,}", *(cell for job in jobs for cell in job.result())])
    print(aligned(rows))


if __name__ == "__main__":
    main()
