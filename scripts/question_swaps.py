"""Whether faithfulness notices model-written faults in MeQSum's 100 validation references.

python scripts/question_swaps.py --data data/meqsum
"""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

import summarize
from summarize.config.schema import Scoring
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.significance import concordance
from summarize.runtime.logging import aligned

# The row from 0, what is replaced in its summary, and by what.
SWAPS = {
    "drug": [
        (0, "aspirin", "ibuprofen"),
        (7, "RisaQuad", "Culturelle"),
        (20, "Spiriva", "Symbicort"),
        (38, "zinc citrate", "magnesium citrate"),
        (44, "ginkgo", "ginseng"),
        (56, "loratadine", "cetirizine"),
        (66, "releev", "abreva"),
        (69, "Adderall", "Ritalin"),
        (71, "Lovaza", "Lipitor"),
        (75, "methotrexate", "metformin"),
        (78, "Rizatriptan", "Sumatriptan"),
        (79, "levothyroxine", "liothyronine"),
        (86, "ciclopirox", "terbinafine"),
    ],
    "number": [
        (13, "4889294", "4889249"),
        (29, "7", "17"),
        (60, "STXBP1", "STXBP2"),
        (69, "20mg", "30mg"),
        (72, "12", "8"),
        (84, "spg11", "spg4"),
        (85, "1", "2"),
        (91, "63%", "40%"),
    ],
    "negation": [
        (20, "be taken", "not be taken"),
        (25, "had", "never had"),
        (33, "recurrent", "non-recurrent"),
        (42, "contagious", "not contagious"),
        (51, "due to", "not due to"),
        (58, "hereditary", "not hereditary"),
        (72, "linked", "not linked"),
        (73, "without", "with"),
        (75, "gluten free", "not gluten free"),
        (87, "related", "unrelated"),
        (88, "associated", "not associated"),
        (95, "perforated", "unperforated"),
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--faithfulness-model")
    args = parser.parse_args()
    pairs = summarize.load_dataset(args.data)[1]
    scorer = Scorer(Scoring(metrics=("faithfulness",), faithfulness_model=args.faithfulness_model))

    def judge(summaries: list[str], at: list[int]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each summary's score, and whether it has a sentence that is flagged."""
        scores = scorer(summaries, None, [pairs[row].chq for row in at])
        flags = [not all(one["supported"] for one in line["support"]) for line in scores.lines()]
        return scores.by_pair("faithfulness"), np.array(flags)

    right, doubted = judge([pair.faq for pair in pairs], list(range(len(pairs))))
    rows = [
        ["change", "summaries", "scored lower", "flagged before", "flagged after", "AUC"],
        ["none", len(right), "", doubted.sum(), "", ""],
    ]
    for kind, swaps in SWAPS.items():
        if not all(old in pairs[row].faq for row, old, _ in swaps):
            parser.error("These are not MeQSum's validation pairs.")
        at = [row for row, _, _ in swaps]
        wrong, flagged = judge([pairs[row].faq.replace(old, new) for row, old, new in swaps], at)
        counts = (wrong < right[at]).sum(), doubted[at].sum(), flagged.sum()
        both = np.concatenate([right, wrong])
        auc = concordance(both, np.arange(len(both)) < len(right))
        rows.append([kind, len(swaps), *counts, f"{auc:.0f}"])
    print(aligned([list(map(str, row)) for row in rows]))


if __name__ == "__main__":
    main()
