"""Make the tables of docs/results.md. Finished experiments are skipped, and stopped ones resumed.

python -m scripts.experiments --data data/meqsum [NAME ...]
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

from scripts.experiments import figures
from scripts.experiments.catalogue import CATALOGUE, PLAIN, Experiment
from summarize import UserError, runs
from summarize.config import Inference, Reading, parse
from summarize.pipeline import run_evaluation, train

_BY_NAME = {experiment.name: experiment for experiment in CATALOGUE}


def trained(experiment: Experiment, args: argparse.Namespace) -> Path:
    place = {"data": args.data, "model": args.model, "out": args.out / experiment.name}
    settings = {**PLAIN.settings, **experiment.settings, "no_test": not experiment.final}
    return train(**place, **settings, config=args.config, resume=True).path


def measure(experiment: Experiment, args: argparse.Namespace) -> dict[str, Any]:
    if experiment.decodes is None:
        run = trained(experiment, args)
        found = {split: figures.of_evaluation(run / split) for split in runs.Run(run).scores}
        return {"seconds": round(runs.read_record(run)["seconds"]), **found}
    run, asked = trained(_BY_NAME[experiment.decodes], args), parse(Inference, experiment.settings)
    started, out = time.perf_counter(), args.out / experiment.name
    run_evaluation(str(run), args.data, "val", None, out, True, Reading(), asked)
    return {"seconds": round(time.perf_counter() - started), "val": figures.of_evaluation(out)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"Only these of: {', '.join(_BY_NAME)}"
    )
    parser.add_argument("--data", help="Without it, the tables are only printed")
    parser.add_argument("--model", default="facebook/bart-base")
    parser.add_argument("--config", help="Further settings for every run")
    parser.add_argument("--out", type=Path, default=Path("runs/experiments"))
    parser.add_argument(
        "--figures", type=Path, default=figures.FILE, help="Name a new file to measure all afresh"
    )
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in _BY_NAME]:
        parser.error(f"there is no experiment {unknown[0]}")

    found = figures.read(args.figures)
    for name in [PLAIN.name, *(args.names or _BY_NAME)] if args.data else []:
        settings = dict(_BY_NAME[name].settings)
        if found.get(name, {}).get("settings") != settings:
            found[name] = {"name": name, "settings": settings, **measure(_BY_NAME[name], args)}
            figures.write(args.figures, found)
    for split in ("test", "val"):
        print(f"\n{split}\n\n{figures.table(CATALOGUE, found, split)}")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
