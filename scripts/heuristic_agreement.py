"""How well the heuristics for new words and numbers agree with model-labelled inventions.

python scripts/heuristic_agreement.py --data data/meqsum RUN/val
"""

import argparse
import hashlib
import json
import sys
from pathlib import Path

import summarize
from summarize.evaluation.heuristics import common_phrasing, examine
from summarize.runs.evaluation import EvaluationFolder

# The 100 validation summaries of `train --data data/meqsum --rerank`.
LABELLED = "e008a3e1c8b9bb001ffa04c1c0d124b6cd0720ffd94fccc5c27436c0c3dfb4f6"
# Those, from 1, that name a disease, drug, dose, body part or procedure that their source does not
# name in any spelling or by any synonym.
INVENTED = {57, 77, 83, 97}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evaluation", type=Path)
    parser.add_argument("--data", required=True, help="Its training split gives the phrasing")
    args = parser.parse_args()
    saved = EvaluationFolder(args.evaluation)
    sources, summaries = saved.values("chq"), saved.values("prediction")
    phrasing = common_phrasing(summarize.load_dataset(args.data)[0])
    flagged = set()
    for at, found in enumerate(examine(sources, summaries, [False] * len(sources), phrasing)):
        if found.new:
            flagged.add(at + 1)
            print(at + 1, *(summaries[at][start:end] for start, end in found.new))
    if hashlib.sha256(json.dumps(summaries).encode()).hexdigest() != LABELLED:
        sys.exit("These are not the summaries that were labelled. Another CPU may round otherwise.")
    right = len(flagged & INVENTED)
    print(f"Precision: {right} of {len(flagged)}. Recall: {right} of {len(INVENTED)}.")


if __name__ == "__main__":
    main()
