"""One configuration run with several seeds: RUN/seed-N/, and their mean and spread."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from summarize import runs
from summarize.config import Config
from summarize.destination import check_flags, latest_folder, new_latest_folder
from summarize.evaluation.report import aligned
from summarize.evaluation.rouge import METRICS, NAMES
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder, read_versioned, write_json, write_text

FORMAT_VERSION = 1


def folder_for(config: Config) -> Path:
    """Where the seeds' runs go. Each of them guards its own folder."""
    check_flags(config)
    if config.out:
        out = Path(config.out).expanduser()
    elif config.resume and (latest := latest_folder()) and runs.holds_seeds(latest):
        out = latest
    else:
        return new_latest_folder(config)
    runs.check_free(out, (), config.overwrite)
    if runs.is_run(out):
        raise UserError(f"{out} is a run of one seed. Give --seeds another --out.")
    taken = [path.name for seed in config.seeds or () if runs.is_run(path := out / f"seed-{seed}")]
    if taken and not (config.resume or config.overwrite):
        raise UserError(
            f"{out} already holds {', '.join(taken)}. Choose another --out, or pass --resume to go "
            "on with them, or --overwrite to replace them."
        )
    return out


def write_summary(folder: Path, seeds: Sequence[int]) -> None:
    scores = [runs.Run(folder / f"seed-{seed}").scores for seed in seeds]
    splits = {
        split: {
            "count": first["count"],
            "signature": first["signature"],
            **{metric: _spread([s[split][metric]["f1"] for s in scores]) for metric in METRICS},
        }
        for split, first in scores[0].items()
    }
    make_folder(folder)
    summary = {"format_version": FORMAT_VERSION, "seeds": list(seeds), "scores": splits}
    write_json(folder / runs.SEEDS, summary)
    write_text(folder / "seeds.md", markdown(summary) + "\n")


def read_summary(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / runs.SEEDS, FORMAT_VERSION)


def _spread(values: list[float]) -> dict[str, Any]:
    return {"f1": fmean(values), "sd": stdev(values) if values[1:] else None, "by_seed": values}


def markdown(summary: Mapping[str, Any]) -> str:
    blocks = []
    for split, scores in summary["scores"].items():
        rows = [["F1", *NAMES]]
        for at, seed in enumerate(summary["seeds"]):
            rows.append([f"Seed {seed}", *(f"{scores[m]['by_seed'][at]:.2f}" for m in METRICS)])
        rows.append(["Mean", *(f"{scores[m]['f1']:.2f}" for m in METRICS)])
        if len(summary["seeds"]) > 1:
            rows.append(["Standard deviation", *(f"{scores[m]['sd']:.2f}" for m in METRICS)])
        blocks += [f"ROUGE on {scores['count']:,} {split} pairs", aligned(rows)]
    return "\n\n".join([*blocks, f"Signature: {scores['signature']}"])
