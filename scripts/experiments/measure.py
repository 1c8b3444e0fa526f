"""Running one experiment, or reading its finished runs."""

import random
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from scripts.experiments import figures
from scripts.experiments.catalogue import OUTSIDE, PLAIN, Experiment
from summarize import Pair, load_dataset
from summarize.config import Inference, Reading, parse
from summarize.data.splits import SETTINGS
from summarize.runs.run import Run
from summarize.workflows.evaluate import Request, run_evaluation
from summarize.workflows.train import train

_SPLIT_SEED = 0
_MEDIQA_FIELDS = Reading(source_field="NLM Question", target_field="Summary")


def shuffled(data: str) -> dict[str, list[Pair]]:
    """The pairs dealt anew, as settings of `train`."""
    splits = load_dataset(data)
    pairs = [pair for split in splits for pair in split]
    random.Random(_SPLIT_SEED).shuffle(pairs)
    deck = iter(pairs)
    return {
        name: list(islice(deck, len(split)))
        for name, split in zip(SETTINGS.values(), splits, strict=True)
    }


@dataclass(frozen=True)
class Bench:
    data: str
    model: str
    config: str | None
    out: Path

    def trained(self, experiment: Experiment) -> list[Path]:
        """Its run, or one for each of its seeds."""
        data = shuffled(self.data) if experiment.shuffled else {"data": self.data}
        settings = {"model": self.model, **PLAIN.settings, **experiment.settings, **data}
        out = train(**settings, out=self.out / experiment.name, config=self.config, resume=True)
        return [out.path / f"seed-{seed}" for seed in settings.get("seeds", [])] or [out.path]

    def measure(self, experiment: Experiment) -> dict[str, Any]:
        if experiment.decodes is None:
            made = self.trained(experiment)
            return {
                "seconds": round(fmean(Run(run).read_record()["seconds"] for run in made)),
                **{s: figures.of_evaluations([run / s for run in made]) for s in ("val", "test")},
            }
        (run,), asked = self.trained(experiment.decodes), parse(Inference, experiment.settings)
        started, out = time.perf_counter(), self.out / experiment.name
        run_evaluation(Request(str(run), self.data, "val", asked=asked), out, overwrite=True)
        seconds = round(time.perf_counter() - started)
        return {"seconds": seconds, "val": figures.of_evaluations([out])}

    def on_mediqa(self, experiment: Experiment, workbook: str) -> dict[str, Any]:
        made = self.trained(experiment)
        for run in made:
            request = Request(str(run), workbook, reading=_MEDIQA_FIELDS)
            run_evaluation(request, run / OUTSIDE, overwrite=True)
        return figures.of_evaluations([run / OUTSIDE for run in made])
