"""How often the `unsupported` marks fall on a data set's own references.

python scripts/mark_rates.py data/aci-bench data/mts-dialog --split test --sample 25
"""

import argparse
import random

import summarize
from summarize.evaluation.unsupported import KINDS, share

SPLITS = ("train", "val", "test")
CONTEXT = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="Folders of splits")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--sample", type=int, default=0, help="Marks to print from each folder")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| data | references | marks | with a mark |", " | ".join(KINDS), "|")
    sampled = []
    for data in args.data:
        pairs = summarize.load_dataset(data)[SPLITS.index(args.split)]
        marks = [summarize.unsupported(pair.chq, pair.faq) for pair in pairs]
        every = [(at, mark) for at, found in enumerate(marks) for mark in found]
        counts = share(marks)
        marked = f"{counts['summaries']} ({counts['percent']:.1f}%)"
        cells = (data, len(pairs), len(every), marked, *counts["by_kind"].values())
        print("|", " | ".join(map(str, cells)), "|")
        for at, mark in random.Random(args.seed).sample(every, min(args.sample, len(every))):
            around = pairs[at].faq[max(0, mark.start - CONTEXT) : mark.end + CONTEXT]
            sampled.append(f"{data}, pair {at + 1}: {mark.kind} {mark.text!r} in {around!r}")
    print(*sampled, sep="\n")


if __name__ == "__main__":
    main()
