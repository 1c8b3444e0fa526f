"""How many generated lists of three doses a clinical model writes whole, and how many falsely.

Half of the lists are tapers of one drug, and half are three different drugs. A list is whole if
the summary has its three doses in order, each after its own drug. A false dose is any other.

    python scripts/dose_lists.py runs/mts --show
"""

import argparse
import json
import random
import re

import summarize

DRUGS = {
    "atorvastatin": (10, 20, 40, 80),
    "lisinopril": (5, 10, 20, 40),
    "metformin": (500, 850, 1000),
    "metoprolol": (25, 50, 100),
    "amlodipine": (5, 10),
    "sertraline": (25, 50, 100),
    "omeprazole": (20, 40),
    "hydrochlorothiazide": (25, 50),
    "losartan": (25, 50, 100),
    "ibuprofen": (200, 400, 600, 800),
}
TAPERS = {
    "prednisone": (60, 50, 40, 30, 20, 10, 5),
    "gabapentin": (900, 600, 400, 300, 200, 100),
    "diazepam": (20, 15, 10, 5, 2),
    "venlafaxine": (225, 150, 100, 75, 50),
}
QUESTIONS = ("What medications are you taking?", "Which medicines are you on at the moment?")
_DRUG_OR_DOSE = re.compile(rf"({'|'.join(DRUGS | TAPERS)})|(\d+(?:\.\d+)?) ?(?:mg|milligram)", re.I)
Doses = list[tuple[str, str]]


def make_list(draw: random.Random, is_taper: bool) -> tuple[str, Doses]:
    """A short conversation, and the doses that it gives."""
    often = draw.choice(("once a day", "twice a day", "daily", "3 times a day"))
    if is_taper:
        drug, days = draw.choice(list(TAPERS)), draw.choice((3, 5, 7))
        doses = [(drug, str(n)) for n in sorted(draw.sample(TAPERS[drug], 3), reverse=True)]
        said = ", then ".join(f"{drug} {dose} mg {often} for {days} days" for _, dose in doses)
    else:
        doses = [(drug, str(draw.choice(DRUGS[drug]))) for drug in draw.sample(list(DRUGS), 3)]
        said = "{}, {} and {}".format(*(f"{drug} {dose} mg {often}" for drug, dose in doses))
    return f"Doctor: {draw.choice(QUESTIONS)}\nPatient: I take {said}.", doses


def doses_in(summary: str) -> Doses:
    """Each dose of a summary, with the last drug that was named, and spelt right, before it."""
    found, drug = [], ""
    for name, dose in _DRUG_OR_DOSE.findall(summary):
        drug = name.lower() or drug
        found += [(drug, dose)] if dose else []
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--settings", type=json.loads, default={}, help='Such as {"guard": false}')
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="Print each list that is not whole")
    args = parser.parse_args()
    draw = random.Random(args.seed)
    lists = [make_list(draw, is_taper=number % 2 == 0) for number in range(40)]
    summaries = summarize.Summarizer.load(args.model, **args.settings)([text for text, _ in lists])
    whole = false = 0
    for (text, doses), summary in zip(lists, summaries, strict=True):
        whole += (written := doses_in(summary)) == doses
        false += not set(written) <= set(doses)
        if args.show and written != doses:
            print(f"{text}\n=> {summary}\n")
    print(f"Of {len(lists)} lists, {whole} are whole, and {false} have a false dose.")


if __name__ == "__main__":
    main()
