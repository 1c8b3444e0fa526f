"""How often the focus finder agrees with the experts of the MEDIQA 2021 validation set.

python scripts/focus_agreement.py --data data/meqsum MEDIQA.xlsx
"""

import argparse
import re

import summarize
from summarize.config.schema import Reading
from summarize.data import fields
from summarize.data.columns import read_column
from summarize.data.corpus.negatives import FocusFinder


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workbook")
    parser.add_argument("--data", required=True, help="The finder learns from its training split")
    args = parser.parse_args()
    find = FocusFinder(summarize.load_dataset(args.data)[0])
    sources, summaries, labels = (
        read_column(args.workbook, fields.want("text", "", name), Reading())
        for name in ("NLM Question", "Summary", "Question Focus")
    )
    found = exact = overlapping = 0
    for source, summary, label in zip(sources, summaries, labels, strict=True):
        if span := find(summarize.Pair(source, summary)):
            ours = words(summary[span.start : span.end])
            found += 1
            # The experts sometimes name several.
            exact += ours in map(words, [label, *re.split("[,;\n]", label)])
            overlapping += bool(ours & words(label))
    print(f"Of {len(labels)} pairs, a focus is found for {found}.")
    print(
        f"It is one of the experts' foci for {exact}, and shares a word with one for {overlapping}."
    )


if __name__ == "__main__":
    main()
