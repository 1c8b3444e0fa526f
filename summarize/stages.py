"""A run from where it stands to its end: set up, train, evaluate."""

import time
from pathlib import Path
from typing import Any

from summarize import resuming, runs
from summarize.config import Config
from summarize.data.splits import Splits
from summarize.decoding.pretrained import decode_pretrained
from summarize.decoding.summarizer import decode
from summarize.destination import Destination, clear
from summarize.evaluation import report
from summarize.evaluation.baselines import Learnt, baselines
from summarize.evaluation.cutting import Cut
from summarize.evaluation.result import Evaluation
from summarize.from_python import FromPython
from summarize.models.memory import is_out_of_memory
from summarize.reporting.writing import write_report
from summarize.runtime.errors import UserError
from summarize.runtime.files import write_text
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes
from summarize.runtime.signals import Interrupted, Stop
from summarize.training.checkpoints import check_space
from summarize.training.job import Job
from summarize.training.setup import provenance, set_up


class Stages:
    """`started` is a reading of `perf_counter`."""

    def __init__(
        self,
        config: Config,
        splits: Splits,
        processes: Processes,
        earlier: resuming.Earlier | None,
        python: FromPython,
        started: float,
    ) -> None:
        self._processes, self._earlier, self._python = processes, earlier, python
        self._before = earlier.record if earlier else {}
        self._started = started - self._before.get("seconds", 0)
        revision = self._before["model"]["revision"] if earlier else None
        self._setup = set_up(config, splits, processes, revision, python.objective)
        self._learnt = Learnt.of(splits.train, splits.val)

    def run(self, destination: Destination) -> tuple[Path, Evaluation, Any]:
        """The run's folder, its last evaluation and its best model."""
        config, record = self._setup.config, provenance(self._setup)
        run = self._processes.on_main(lambda: self._open(destination, record))
        again = resuming.command(run, config, self._processes, bool(self._python))
        with Stop() as stop:
            try:
                self._announce(run)
                if reranker := self._setup.reranker:
                    self._processes.on_main(lambda: reranker.save(run))
                job = Job(self._setup, run, stop, self._elapsed)
                if self._before.get("state") == "evaluating":
                    log.info("Training had ended. Resuming with the evaluation.")
                    return run, *self._evaluate(run, job, self._before["best"]["step"])
                job.train()
                return run, *self._evaluate(run, job, job.validation.best.step)
            except Interrupted as signal:
                log.info(f"Stopped by {signal}. To go on, run:\n  {again}")
                raise
            except OSError as error:
                if error.errno is None:
                    raise
                raise UserError(
                    f"{error.filename or run}: {error.strerror}. What the run had saved is whole. "
                    f"Make room or mend the fault, then run:\n  {again}"
                ) from error
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                raise UserError(
                    f"Out of memory. Lower --max-tokens from {config.max_tokens}, or add "
                    "--gradient-checkpointing. Either can be added to:\n"
                    f"  {again}\nIf even one pair does not fit, use FSDP, or start a new run with "
                    "a lower --max-source-length or a smaller model."
                ) from error

    def _elapsed(self) -> float:
        return time.perf_counter() - self._started

    def _open(self, destination: Destination, record: dict[str, Any]) -> Path:
        setup, config = self._setup, self._setup.config
        if self._before.get("state") != "evaluating":
            check_space(setup.objective, config, destination.path)
        objects = self._python.record
        if self._earlier is None:
            return destination.start(config, record | objects, setup.splits.drawn)
        run = self._earlier.path
        now = {key: record[key] for key in ("versions", "hardware", "processes", "parallelism")}
        write_text(run / "config.toml", config.to_toml())
        runs.update_record(run, resumed=[*self._before.get("resumed", []), now], **objects)
        return run

    def _announce(self, run: Path) -> None:
        setup = self._setup
        sizes = ", ".join(f"{len(pairs):,} {name}" for name, pairs in setup.splits.named.items())
        log.info(f"Run: {run}\nPairs: {sizes}\nMachine: {setup.machine.describe()}")
        log.info(f"Settings: {report.describe(setup.config.model_dump(exclude_none=True))}")
        floors = baselines(setup.splits.val, self._learnt.constant)
        shown = ", ".join(f"{b.scores.f1('rougeL'):.2f} ({b.name.lower()})" for b in floors)
        log.info(f"Validation ROUGE-L with no model: {shown}")

    def _evaluate(self, run: Path, job: Job, best_step: int) -> tuple[Evaluation, Any]:
        setup, processes, engine = self._setup, self._processes, job.best_engine(best_step)
        config, last = setup.config, "test" if setup.splits.test else "val"
        limit = config.cut_references

        def finish(split: str) -> Evaluation:
            known = job.validation.predictions if split == "val" else None
            pairs, found, before = setup.splits.named[split], setup.audit.warnings, None
            if config.score_pretrained and split == last:
                origin = {"name": config.model, "revision": setup.revision}
                before = decode_pretrained(
                    origin, engine.settings, config.device, pairs.sources(), processes
                )
            result = Evaluation(
                f"{config.model}, fine-tuned for {best_step:,} steps",
                split,
                pairs,
                known or decode(engine, setup.stores[split].sources, processes),
                engine.settings,
                self._learnt,
                setup.splits.warnings + found["train"] + found[split],
                pretrained=before,
                cut=Cut(limit, "tokens", setup.codec.opening) if limit else None,
            )
            processes.on_main(lambda: report.write_evaluation(result, run / split))
            return result

        def close() -> None:
            write_report(run, examples=not config.no_examples)
            runs.update_record(run, state="finished", seconds=self._elapsed())
            clear(run / "checkpoints")

        evaluation = finish("val")
        if last == "test":
            evaluation = finish("test")
        processes.on_main(close)
        return evaluation, engine.model
