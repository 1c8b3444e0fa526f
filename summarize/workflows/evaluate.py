"""`evaluate`, from the top."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from summarize import runs
from summarize.config import Inference, Reading, Reporting, as_flags
from summarize.data.layout import lasting_name
from summarize.decoding.summarizer import decode, open_engine
from summarize.evaluation import report
from summarize.evaluation.cutting import Cut
from summarize.evaluation.result import Evaluation
from summarize.reporting import files
from summarize.reporting.writing import write_report
from summarize.runtime.errors import UserError
from summarize.runtime.files import make_folder
from summarize.runtime.logging import log
from summarize.runtime.processes import join
from summarize.task import load_task


@dataclass(frozen=True)
class Request:
    """Without `data`, a run is evaluated on its own."""

    model: str
    data: str | None = None
    split: str | None = None
    max_test_samples: int | None = None
    reading: Reading = field(default_factory=Reading)
    asked: Inference = field(default_factory=Inference)
    reporting: Reporting = field(default_factory=Reporting)

    @property
    def command(self) -> str:
        settings: dict[str, Any] = {
            "model": runs.from_here(runs.lasting_name(self.model)),
            "data": self.data and runs.from_here(lasting_name(self.data)),
            "split": self.split,
            "max_test_samples": self.max_test_samples,
        }
        for group in (self.reading, self.asked, self.reporting):
            settings |= group.model_dump(exclude_defaults=True)
        given = {name: value for name, value in settings.items() if value is not None}
        return f"summarize evaluate {as_flags(given)}"


def run_evaluation(request: Request, out: Path | None, overwrite: bool) -> tuple[Path, Evaluation]:
    """Decode and score one split, and write its report."""
    model, wanted, run = request.model, request.reporting, Path(request.model).expanduser()
    if wanted.score_pretrained and not runs.is_run(run):
        raise UserError(
            f"{model} is not a run, so the model before its fine-tuning is not known. Evaluate "
            "that one by itself and use `compare`, or leave --score-pretrained out."
        )
    processes = join(request.asked.device)
    if out is not None:
        processes.on_main(lambda: runs.check_free(out, (*report.FILES, *files.FILES), overwrite))
    with processes.together():
        where = request.data, request.split, request.max_test_samples
        task = load_task(model, *where, request.reading, wanted.group_by)
        engine = open_engine(model, request.asked, processes)
        sources = engine.codec.sources(task.pairs.sources())

    folder = out or processes.on_main(lambda: runs.new_folder("evaluation"))
    processes.on_main(lambda: make_folder(folder))
    log.info(f"Decoding: {report.describe(engine.settings)}")
    for warning in sources.losses.warnings():
        log.warning(warning)
    before, limit = None, wanted.cut_references
    if wanted.score_pretrained:
        from summarize.decoding.pretrained import decode_pretrained  # It imports torch.

        origin, device = runs.read_record(run)["model"], request.asked.device
        before = decode_pretrained(origin, engine.settings, device, task.pairs.sources(), processes)
    result = Evaluation(
        model,
        task.name,
        task.pairs,
        decode(engine, sources.rows, processes),
        engine.settings,
        task.learnt,
        task.warnings + sources.losses.warnings(),
        engine.name,
        before,
        Cut(limit, "tokens", engine.codec.opening) if limit else None,
        request.command,
    )

    def write() -> None:
        report.write_evaluation(result, folder)
        write_report(folder, examples=not wanted.no_examples)

    processes.on_main(write)
    return folder, result
