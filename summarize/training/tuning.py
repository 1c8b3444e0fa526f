"""Choosing among a few decoding settings on validation, once the model is trained."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from summarize.config import ResolvedConfig, as_flags
from summarize.data.findings import Finding, warn
from summarize.evaluation.metrics import HEADLINE
from summarize.evaluation.metrics.rouge import Rouge
from summarize.evaluation.result import Prediction
from summarize.models.loading import save_model
from summarize.runs.run import Run
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes
from summarize.training.long_summaries import Ladder, strict_ban
from summarize.training.trainer import BestModel
from summarize.training.validation import Validator

# Fewer validation pairs would choose by chance, and more would only take longer.
_FEWEST_PAIRS, _MOST_PAIRS = 10, 200
Values = dict[str, float]


def climb(ladders: Mapping[str, Ladder], score: Callable[[Values], float]) -> Values:
    """Take one setting at a time up its ladder while that gains, or else down."""
    best = {name: ladder.first for name, ladder in ladders.items()}
    for name, (values, first) in ladders.items():
        at = values.index(first)
        for rungs in (values[at + 1 :], reversed(values[:at])):
            for value in rungs:
                if score(best) >= score(other := best | {name: value}):
                    break
                best = other
            if best[name] != first:
                break
    return best


class Tuner:
    """Tries decoding settings, and saves the best with the model. All processes must use it.

    Each trial goes into run.json at once, so a resumed run repeats none.
    """

    def __init__(
        self, run: Run, validator: Validator, best: BestModel, processes: Processes
    ) -> None:
        self._run, self._validator, self._best, self._processes = run, validator, best, processes
        self._record = processes.on_main(run.read_record).get("tuning", {"ladders": {}})
        self._ladders = {name: Ladder(**one) for name, one in self._record["ladders"].items()}
        self._predictions: dict[str, list[Prediction]] = {}
        if best.predictions:
            first = {name: ladder.first for name, ladder in self._ladders.items()}
            self._predictions[as_flags(first)] = best.predictions

    @staticmethod
    def record(ladders: Mapping[str, Ladder], validation_pairs: int) -> dict[str, Any]:
        """The part of run.json that a run with these ladders starts with."""
        if not ladders or validation_pairs < _FEWEST_PAIRS:
            return {}
        saved = {name: ladder._asdict() for name, ladder in ladders.items()}
        return {"tuning": {"ladders": saved, "trials": []}}

    def tune(self, config: ResolvedConfig) -> tuple[BestModel, list[Finding]]:
        """Return the model with the chosen settings, and findings that name them and their cost."""
        if not any(len(ladder.values) > 1 for ladder in self._ladders.values()):
            return self._best, []
        chosen, model = climb(self._ladders, self._score), self._best.model
        vars(model.generation_config).update(chosen)
        self._processes.on_main(save_model, model, self._validator.codec, self._run.model)
        self._processes.on_main(self._run.write_config, config.model_copy(update=chosen))
        finding = Finding("tuned", len(self._record["trials"]), {"flags": as_flags(chosen)})
        log.info(finding.text())
        warn(costs := strict_ban(self._ladders, chosen))
        found = self._predictions.get(as_flags(chosen))
        is_whole = found and len(found) == len(self._validator.pairs)
        return self._best._replace(predictions=found if is_whole else None), [finding, *costs]

    def _score(self, settings: Values) -> float:
        trials, flags = self._record["trials"], as_flags(settings)
        if known := [trial["score"] for trial in trials if trial["settings"] == settings]:
            return known[0]
        if flags not in self._predictions:
            vars(self._best.model.generation_config).update(settings)
            self._predictions[flags] = self._validator.decode(self._best.model, _MOST_PAIRS)
        figures = self._validator.score(self._predictions[flags][:_MOST_PAIRS])
        trials.append({"settings": settings, "score": (score := self._merit(figures)), **figures})
        self._processes.on_main(self._run.update_record, tuning=self._record)
        log.info(f"validation with {flags}: {self._validator.shown(figures)}")
        return score

    def _merit(self, figures: Mapping[str, float]) -> float:
        """What --select-by names; by default all of ROUGE, since each part likes another length."""
        if (criterion := self._validator.criterion) != HEADLINE.key and criterion in figures:
            return figures[criterion]
        return fmean(figures[column.key] for column in Rouge.columns)
