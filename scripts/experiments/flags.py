"""The flags that the experiments and the trials share."""

import argparse
from collections.abc import Collection
from pathlib import Path


def parser(doc: str | None, names: Collection[str], home: Path) -> argparse.ArgumentParser:
    """`home` is the script's folder, where its figures are kept."""

    def known(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"there is no {name}")
        return name

    made = argparse.ArgumentParser(description=doc)
    add = made.add_argument
    add("names", nargs="*", type=known, metavar="NAME", help=f"Only these of: {', '.join(names)}")
    add("--data", help="Without it, the figures are only printed")
    add("--model", default="facebook/bart-base", help="For every run that names none")
    add("--config", help="Further settings for every run")
    add("--out", type=Path, default=Path("runs", home.name))
    add("--figures", type=Path, default=home / "figures.jsonl", help="A new file measures afresh")
    return made
