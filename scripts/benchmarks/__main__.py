"""Time summarize and its peers side by side, as Markdown tables. Run nothing else meanwhile."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import transformers

import summarize
from scripts.benchmarks import decoding, latency, loader, profiles, scoring, training, workloads
from summarize import Pair
from summarize.models.loading import open_model
from summarize.models.memory import release_memory
from summarize.runtime.machine import Machine

_PRETRAINED = ["facebook/bart-base", "google/flan-t5-small"]
_OTHER_FAMILIES = ["random-marian", "random-pegasus", "random-mbart", "random-mt5"]
_RANDOM = ["random-bart-base", "random-bart-large", "random-flan-t5-base"]
_LONG_DOCUMENTS, _LONG_BATCH = 8, 4
# A decoder-only model decodes the data untuned, to at most this many tokens.
_PROMPTED_LIMIT = 48
# For random weights: a label, what makes the pairs, and the tokens of a decoded summary.
_RANDOM_TEXTS = {
    "data": ("MeQSum-like lengths", workloads.like_meqsum, 16),
    "news": ("news-like lengths", workloads.like_news, 64),
}


def parse() -> argparse.Namespace:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    add = parser.add_argument
    add("--data", default="data/meqsum", help="A folder of splits")
    add("--device", choices=["cpu", "cuda"], default="cuda" if gpu else "cpu")
    add(
        "--models",
        nargs="+",
        default=_RANDOM if gpu else [*_PRETRAINED, *_OTHER_FAMILIES],
        help=f"Hub names, or with no network or data: {', '.join(workloads.SHAPES)}",
    )
    parts = ["training", "decoding", "latency", "serving", "loader", "scoring"]
    add("--parts", nargs="+", choices=parts, default=parts)
    texts = ["data", "long", "long-summaries"]
    add("--texts", nargs="+", choices=[*texts, "news"], default=texts, help="news: random models")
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
    add("--profile", action="store_true", help="No peers: where our own time goes")
    add("--skip", nargs="+", default=[], help="Systems to leave out, by a word of theirs")
    add(
        "--precision",
        choices=["fp32", "bf16"],
        help="One for all systems that train or decode in torch",
    )
    add("--apart", action="store_true", help="One system after another, if memory is short")
    return parser.parse_args()


def fine_tuned(name: str, data: str, run: Path) -> str:
    """Resuming finishes an interrupted run, and refuses one that was trained on other data."""
    try:
        summarize.train(data=data, model=name, recipe="plain", out=run, no_test=True, resume=True)
    except summarize.UserError as error:
        raise SystemExit(f"{error}\nIn the benchmark, --runs takes the place of --out.") from None
    return str(run / "model")


class Texts(NamedTuple):
    """Pairs to train on and to decode. With a `length`, every summary has that many tokens."""

    label: str
    train: list[Pair]
    test: list[Pair]
    batch_size: int
    rounds: int
    length: int | None = None


def texts_for(args: argparse.Namespace, name: str, kind: str) -> Texts | None:
    """The texts of one kind, if this model reads them."""
    size, rounds = args.batch_size, args.rounds
    if name in workloads.SHAPES:
        if kind not in _RANDOM_TEXTS:
            return None
        label, make, length = _RANDOM_TEXTS[kind]
        # In a shorter epoch, the trainer's grouping by length leaves more padding.
        trained, decoded = (200 * size, 500) if args.device == "cuda" else (10 * size, 80)
        pairs = make(args.pairs or trained, workloads.SHAPES[name][1])
        return Texts(label, pairs, pairs[:decoded], size, rounds, length)
    if kind == "data":
        train, _, test = (list(split[: args.pairs]) for split in summarize.load_dataset(args.data))
        return Texts(Path(args.data).name, train, test, size, rounds)
    documents = workloads.long_documents(_LONG_DOCUMENTS)
    return {
        "long": Texts("long documents", documents, documents, _LONG_BATCH, 2, 32),
        "long-summaries": Texts("long summaries", [], documents[:4], _LONG_BATCH, 2, 256),
    }.get(kind)


def tables(
    args: argparse.Namespace, name: str, texts: Texts, scratch: Path
) -> Iterator[tuple[str, str]]:
    model = name
    if name in workloads.SHAPES:
        with torch.device(args.device):  # A CPU takes many seconds to draw a large model.
            model = workloads.random_model(name, scratch / "random")
        release_memory(torch.device(args.device))
    label, train, test, batch_size, rounds, length = texts
    precision = f", {args.precision}" if args.precision else ""
    if "training" in args.parts and train:
        train = train[: len(train) // batch_size * batch_size]
        workload = workloads.load(model, train, args.device)
        epoch = training.Epoch(
            workload,
            batch_size,
            rounds,
            args.compile_peer,
            tuple(args.skip),
            args.precision,
            args.apart,
        )
        title = f"Training {name}, {label}, {len(train):,} pairs, batch {batch_size}{precision}"
        yield title, (profiles.of_training if args.profile else training.compare)(epoch)

    # Small jobs and serving are measured on the data alone, with a fine-tuned encoder-decoder.
    is_tuned = not length and open_model(model).architecture.has_encoder
    parts = set(args.parts) & ({"decoding", "latency", "serving"} if is_tuned else {"decoding"})
    if not parts:
        return
    if is_tuned:
        model = fine_tuned(name, args.data, args.runs / Path(name).name)
    elif length:
        model = workloads.with_fixed_length(model, length, scratch / "fixed")
    else:
        model = workloads.with_limit(model, _PROMPTED_LIMIT, scratch / "limited")
    workload = workloads.load(model, test, args.device, scored=not length)
    sources = [pair.chq for pair in test]
    if "decoding" in parts:
        title = f"Decoding {name}, {label}, {len(test):,} sources, {workloads.BEAMS} beams"
        title += "" if args.profile else precision
        compare = partial(
            decoding.compare,
            scratch=scratch,
            precision=args.precision,
            skip=args.skip,
            apart=args.apart,
        )
        yield title, (profiles.of_decoding if args.profile else compare)(workload, rounds)
    if "latency" in parts:
        measure = profiles.of_one_at_a_time if args.profile else latency.one_at_a_time
        yield f"One source at a time, {name}, {label}", measure(workload, rounds)
    if args.profile:
        return
    if "latency" in parts:
        table = latency.whole_command(model, sources, rounds, scratch)
        yield f"A whole command, {name}, {label}", table
    if "serving" in parts:
        from scripts.benchmarks import serving  # It needs the extra `serve`.

        yield f"Serving {name}, {label}", serving.compare(model, sources, args.device)


def main() -> None:
    args = parse()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Else TRL reports each trainer to the Hub.
    device = Machine(torch.device(args.device)).device_name()
    print(f"{device}, torch {torch.__version__}, transformers {transformers.__version__}")
    for name in args.models if set(args.parts) - {"loader", "scoring"} else ():
        for texts in filter(None, (texts_for(args, name, kind) for kind in args.texts)):
            with tempfile.TemporaryDirectory() as scratch:
                for title, table in tables(args, name, texts, Path(scratch)):
                    print(f"\n### {title}\n\n{table}", flush=True)
    if "loader" in args.parts and not args.profile:
        print(f"\n{loader.compare()}")
    if "scoring" in args.parts and not args.profile:
        print(f"\n{scoring.compare()}")


if __name__ == "__main__":
    main()
