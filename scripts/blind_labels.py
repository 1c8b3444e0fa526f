"""Count the false, useless and good summaries of several systems, by blind labels.

python scripts/blind_labels.py write FOLDER SYSTEM/predictions.jsonl ... [--sources 100]
python scripts/blind_labels.py count FOLDER

`write` makes sheets that hide the references and the systems. For each sheet-N.txt, a labeller who
has not seen key.json writes sheet-N.tsv. `count` gives each system's shares, and its paired
difference from the first system.
"""

import argparse
import json
import random
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from summarize.config.schema import Scoring
from summarize.evaluation.metrics.overlap import Overlap
from summarize.evaluation.words import count_words
from summarize.runtime.logging import aligned

LABELS = ("false", "useless", "good")
SOURCES_A_SHEET, RESAMPLES = 50, 10_000
RUBRIC = """Label each summary against its source alone, with the first of these that applies.

false    It states or presupposes something that the source contradicts or does not say: another
         drug, dose, person, body part, time or outcome; a lost "not"; a name that is misspelt into
         another name, or into nonsense.
useless  It is not false, but it misses the source's main point, or is empty, garbled or a loop.
good     It is neither. Other words, a general term for a specific one, and missing details are
         fine.

Write a line for each summary, with tabs between its id, its label and the words at fault.
"""


def write(folder: Path, files: list[Path], count: int) -> None:
    systems = [list(map(json.loads, file.read_bytes().splitlines())) for file in files]
    if len({tuple(row["chq"] for row in rows) for rows in systems}) > 1:
        raise SystemExit("The systems must have summarized the same sources, in the same order.")
    draw, passages = random.Random(0), []
    key: dict[str, list[dict[str, str]]] = {str(file): [] for file in files}
    for number, at in enumerate(draw.sample(range(len(systems[0])), count), 1):
        source, written = systems[0][at]["chq"], [rows[at]["prediction"] for rows in systems]
        distinct = draw.sample(sorted(set(written)), len(set(written)))
        ids = {text: f"{number}{ascii_uppercase[place]}" for place, text in enumerate(distinct)}
        summaries = "".join(f"\n[{id_}] {text}\n" for text, id_ in ids.items())
        passages.append(f"\n===== Source {number} =====\n{source}\n{summaries}")
        for entries, text in zip(key.values(), written, strict=True):
            entries.append({"id": ids[text], "source": source, "summary": text})
    folder.mkdir(parents=True)
    (folder / "key.json").write_text(json.dumps(key))
    for sheet, first in enumerate(range(0, count, SOURCES_A_SHEET), 1):
        text = RUBRIC + "".join(passages[first : first + SOURCES_A_SHEET])
        (folder / f"sheet-{sheet}.txt").write_text(text, encoding="utf-8")


def with_interval(values: NDArray[Any], sign: str = "") -> str:
    drawn = np.random.RandomState(0).choice(values, (RESAMPLES, len(values))).mean(axis=1)
    low, high = 100 * np.percentile(drawn, [2.5, 97.5])
    return f"{100 * values.mean():{sign}.0f} ({low:{sign}.0f} to {high:{sign}.0f})"


def count(folder: Path) -> str:
    lines = (line for file in folder.glob("*.tsv") for line in file.read_text("utf-8").splitlines())
    labels = dict(line.split("\t")[:2] for line in lines if line.strip())
    table, first = [["system", *LABELS, "false, more", "good, more", "words", "copied"]], None
    for name, entries in json.loads((folder / "key.json").read_bytes()).items():
        if lacking := [one["id"] for one in entries if labels.get(one["id"]) not in LABELS]:
            raise SystemExit(f"These have no label: {' '.join(lacking)}")
        found = np.array([[labels[one["id"]] == label for one in entries] for label in LABELS], int)
        first = found if first is None else first
        summaries, sources = ([one[side] for one in entries] for side in ("summary", "source"))
        copied = Overlap(Scoring()).score(summaries, [], sources).table.mean()
        differences = (with_interval(found[at] - first[at], "+") for at in (0, 2))
        style = f"{np.mean(list(map(count_words, summaries))):.0f}", f"{copied:.0f}%"
        table.append([name, *map(with_interval, found), *differences, *style])
    return aligned(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "count"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("predictions", nargs="*", type=Path)
    parser.add_argument("--sources", type=int, default=100)
    args = parser.parse_args()
    if args.action == "write":
        write(args.folder, args.predictions, args.sources)
    else:
        print(count(args.folder))


if __name__ == "__main__":
    main()
