"""Make the tables of docs/results.md. Finished experiments are skipped, and stopped ones resumed.

python -m scripts.experiments --data data/meqsum [--mediqa WORKBOOK] [NAME ...]
"""

import sys
from pathlib import Path

from scripts.experiments import figures, flags
from scripts.experiments.catalogue import CATALOGUE, OUTSIDE, PLAIN, TABLES
from scripts.experiments.measure import Bench
from summarize import UserError


def main() -> None:
    parser = flags.parser(__doc__, CATALOGUE, Path(__file__).parent)
    parser.add_argument("--mediqa", metavar="WORKBOOK", help="MEDIQA 2021's validation set")
    args = parser.parse_args()

    found, bench = figures.read(args.figures), Bench(args.data, args.model, args.config, args.out)
    outside = [row for table in TABLES if table.split == OUTSIDE for row in table.rows]
    for name in [PLAIN.name, *(args.names or CATALOGUE)] if args.data else []:
        experiment = CATALOGUE[name]
        if found.get(name, {}).get("settings") != (settings := dict(experiment.settings)):
            found[name] = {"name": name, "settings": settings, **bench.measure(experiment)}
            figures.write(args.figures, found)
        if args.mediqa and experiment in outside and OUTSIDE not in found[name]:
            found[name][OUTSIDE] = bench.on_mediqa(experiment, args.mediqa)
            figures.write(args.figures, found)
    for table in TABLES:
        if text := figures.table(table, found):
            print(f"\n{table.title}\n\n{text}")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
