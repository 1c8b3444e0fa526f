"""Time summarize and its peers side by side, as Markdown tables. Run nothing else meanwhile."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers

import summarize
from scripts.benchmarks import decoding, loader, scoring, training, workloads
from summarize.runtime.machine import Machine

_PRETRAINED = ["facebook/bart-base", "google/flan-t5-small"]
_RANDOM = ["random-bart-base", "random-bart-large", "random-flan-t5-base"]
_LONG_DOCUMENTS, _LONG_BATCH, _LONG_SUMMARY, _SHORT_SUMMARY = 8, 4, 32, 16


def parse() -> argparse.Namespace:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    add = parser.add_argument
    add("--data", default="data/meqsum", help="A folder of splits")
    add("--device", choices=["cpu", "cuda"], default="cuda" if gpu else "cpu")
    add(
        "--models",
        nargs="+",
        default=_RANDOM if gpu else _PRETRAINED,
        help=f"Hub names, or with no network or data: {', '.join(workloads.SHAPES)}",
    )
    parts = ["training", "decoding", "loader", "scoring"]
    add("--parts", nargs="+", choices=parts, default=parts)
    add("--texts", nargs="+", choices=(texts := ["data", "long"]), default=texts)
    add("--batch-size", type=int, default=16)
    add("--rounds", type=int, default=5)
    add("--pairs", type=int, help="At most this many pairs of the data")
    add(
        "--runs",
        type=Path,
        default=Path("runs/bench"),
        help="Where the fine-tuned models that decode the data are kept, by model name",
    )
    add("--compile-peer", action="store_true", help="Also time the trainer with torch.compile")
    return parser.parse_args()


def fine_tuned(name: str, data: str, run: Path) -> str:
    """Resuming finishes an interrupted run, and refuses one that was trained on other data."""
    try:
        summarize.train(data=data, model=name, recipe="plain", out=run, no_test=True, resume=True)
    except summarize.UserError as error:
        raise SystemExit(f"{error}\nIn the benchmark, --runs takes the place of --out.") from None
    return str(run / "model")


def tables(
    args: argparse.Namespace, name: str, texts: str, scratch: Path
) -> Iterator[tuple[str, str]]:
    model, batch_size, rounds, length = name, args.batch_size, args.rounds, None
    if name in workloads.SHAPES:
        model, length = workloads.random_model(name, scratch / "random"), _SHORT_SUMMARY
        label, count = "MeQSum-like lengths", args.pairs or max(1000, 25 * batch_size)
        train = workloads.like_meqsum(count, workloads.SHAPES[name][1])
        test = train[:500]
    elif texts == "long":
        label, batch_size, rounds, length = "long documents", _LONG_BATCH, 2, _LONG_SUMMARY
        train = workloads.long_documents(_LONG_DOCUMENTS)
        test = train
    else:
        label = Path(args.data).name
        train, _, test = (list(split[: args.pairs]) for split in summarize.load_dataset(args.data))

    if "training" in args.parts:
        train = train[: len(train) // batch_size * batch_size]
        epoch = training.Epoch(workloads.load(model, train, args.device), batch_size, rounds)
        title = f"Training {name}, {label}, {len(train):,} pairs, batch {batch_size}"
        yield title, training.compare(epoch, args.compile_peer)
    if "decoding" in args.parts:
        if length:
            model = workloads.with_fixed_length(model, length, scratch / "fixed")
        else:
            model = fine_tuned(name, args.data, args.runs / Path(name).name)
        workload = workloads.load(model, test, args.device, scored=not length)
        title = f"Decoding {name}, {label}, {len(test):,} sources, {workloads.BEAMS} beams"
        yield title, decoding.compare(workload, rounds, scratch)


def main() -> None:
    args = parse()
    device = Machine(torch.device(args.device)).device_name()
    print(f"{device}, torch {torch.__version__}, transformers {transformers.__version__}")
    for name in args.models if {"training", "decoding"} & set(args.parts) else ():
        for texts in ["data"] if name in workloads.SHAPES else args.texts:
            with tempfile.TemporaryDirectory() as scratch:
                for title, table in tables(args, name, texts, Path(scratch)):
                    print(f"\n### {title}\n\n{table}", flush=True)
    if "loader" in args.parts:
        print(f"\n{loader.compare()}")
    if "scoring" in args.parts:
        print(f"\n{scoring.compare()}")


if __name__ == "__main__":
    main()
