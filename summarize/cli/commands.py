"""A function for each command: it hands the flags to a workflow, and prints the result.

Each imports its own workflow, so that no command waits for the libraries of another.
"""

import json
import sys
from dataclasses import MISSING, fields
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from summarize.config import schema
from summarize.config.loading import given_settings, load_config
from summarize.runtime.allocator import rare_collections
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line
from summarize.runtime.logging import counted, is_first_process, log, printable

if TYPE_CHECKING:
    from summarize.data.findings import Finding
    from summarize.runs.evaluation import EvaluationFolder
    from summarize.runs.run import Run

Flags = dict[str, Any]
Group = schema.Settings | schema.Composed
S = TypeVar("S", bound=Group)
R = TypeVar("R")


def _settings(kind: type[S], flags: Flags) -> S:
    return schema.parse(kind, {k: v for k, v in flags.items() if k in schema.fields_of(kind)})


def _request(kind: type[R], flags: Flags, **values: Any) -> R:
    """Return a workflow's request. Each field is a group of settings, or the flag of its name."""
    for field in fields(cast(Any, kind)):
        if isinstance(field.type, type) and issubclass(field.type, Group):
            values[field.name] = _settings(field.type, flags)
        elif field.name in flags or field.default is MISSING:
            values.setdefault(field.name, flags.get(field.name))
    return kind(**values)


def _path(flags: Flags, name: str) -> Path | None:
    return Path(flags[name]).expanduser() if name in flags else None


def _show(text: str) -> None:
    """Print a result once, however many processes there are."""
    if is_first_process():
        print(printable(text), flush=True)


def _show_examples(run: "Run", given: Flags) -> None:
    """Print a few summaries beside their sources, but never into a log or a pipe."""
    wanted = sys.stdout.isatty() and not given.get("no_examples")
    if wanted and not run.read_config().reporting.no_examples:
        from rich.console import Console

        from summarize.reporting.terminal import preview

        Console().print(preview(run.last_evaluation()))


def _show_evaluation(saved: "EvaluationFolder", page: Path, faults: "list[Finding]") -> None:
    """Print a saved evaluation's table, after warnings of the `faults` in its summaries."""
    from summarize.data.findings import warn
    from summarize.reporting.terminal import evaluation_text

    if is_first_process():  # The other processes may not have the files.
        warn(faults)
        _show(f"\n{evaluation_text(saved, page)}")


def _show_counts(folder: Path, counts: dict[str, int]) -> None:
    for name, count in counts.items():
        _show(f"{folder / name}: {counted(count, 'pair')}")


def train(flags: Flags) -> None:
    file = flags.pop("config", None)
    given = given_settings(flags, file)
    several = load_config(given).output.seeds  # Checked before the slower imports.
    from summarize.reporting.terminal import seed_tables
    from summarize.workflows.train import run_seeds, run_training

    # The other processes may not have the run's files.
    if several:
        seeds = run_seeds(given)
        if is_first_process():
            _show(f"\n{seed_tables(seeds.read_summary())}\nRuns: {seeds.path}")
            _show_examples(seeds.run(several[0]), given)
        return
    run, evaluation, _ = run_training(given)
    if is_first_process():
        _show_evaluation(
            run.last_evaluation(), run.page, evaluation.output_findings if evaluation else []
        )
        _show(f"Model: {run.model}")
        _show_examples(run, given)


def sweep(flags: Flags) -> None:
    file, out, keep = flags.pop("config"), flags.pop("out"), flags.pop("keep_weights", False)
    given = given_settings(flags, file, is_grid=True)
    from summarize.reporting.tables import plain
    from summarize.workflows.sweep import Sweep

    trials = Sweep(given, Path(out).expanduser(), keep)
    if result := trials.run():
        _show(f"\n{plain(result.table)}\n\n{result.verdict}\n{result.table.note}")
        _show(f"\nReport: {trials.folder.page}\nThe leader's settings: {trials.best}")


def evaluate(flags: Flags) -> None:
    from summarize.runs.evaluation import PAGE
    from summarize.workflows.evaluate import EvaluationRequest, run_evaluation

    request = _request(EvaluationRequest, flags, review=_path(flags, "review"))
    folder, evaluation = run_evaluation(request, _path(flags, "out"), "overwrite" in flags)
    _show_evaluation(folder, folder.path / PAGE, evaluation.output_findings)


@rare_collections()
def predict(flags: Flags) -> None:
    from summarize.workflows.predict import PredictionRequest, run_prediction

    paths = {name: _path(flags, name) for name in ("out", "review")}
    run_prediction(_request(PredictionRequest, flags, **paths), sys.stdout)


def serve(flags: Flags) -> None:
    asked = _settings(schema.Inference, flags)
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise UserError(
            "Serving needs Starlette and uvicorn. Run `make setup EXTRAS=serve`, or "
            "`pip install starlette uvicorn`."
        )
    from summarize.server.app import serve

    address = flags["host"], flags["port"]
    serve(flags["model"], asked, *address, flags["max_queue"], "no_token" in flags)


def score(flags: Flags) -> None:
    from summarize.data.findings import warn
    from summarize.reporting.terminal import scores_text
    from summarize.runs.evaluation import PAGE
    from summarize.workflows.score import ScoreRequest, evaluate_files, score_files

    if imported := [name for name in flags.get("metrics", ()) if ":" in name]:
        flags["metrics"] = [name for name in flags["metrics"] if name not in imported]
    device = _settings(schema.Hardware, flags).device
    request = _request(ScoreRequest, flags, device=device, own_metrics=imported)
    if not (out := _path(flags, "out")):
        summary = score_files(request)
        _show(json.dumps(summary, indent=2) if "json" in flags else scores_text(summary))
        return
    folder, faults = evaluate_files(request, out, "overwrite" in flags)
    if "json" in flags and is_first_process():
        warn(faults)
        log.info(f"Report: {out / PAGE}")
        _show(json.dumps(folder.scores, indent=2))
    else:
        _show_evaluation(folder, out / PAGE, faults)


def report(flags: Flags) -> None:
    from summarize.workflows.report import write_report

    folder, out = Path(flags["folder"]).expanduser(), _path(flags, "out")
    examples, overwrite = "no_examples" not in flags, "overwrite" in flags
    page = write_report(folder, out, examples=examples, overwrite=overwrite)
    _show(f"Report: {page}")


def compare(flags: Flags) -> None:
    from summarize.reporting.comparison import all_tables, verdicts
    from summarize.reporting.tables import plain
    from summarize.workflows.compare import ComparisonRequest, run_comparison

    request = _request(ComparisonRequest, flags, device=_settings(schema.Hardware, flags).device)
    out, examples, overwrite = _path(flags, "out"), "no_examples" not in flags, "overwrite" in flags
    figures, page = run_comparison(request, out, examples=examples, overwrite=overwrite)
    if "json" in flags:
        log.info(f"Report: {page}")
        _show(json.dumps(figures, indent=2))
        return
    for table in all_tables(figures):
        _show(f"{plain(table)}\n")
    _show("\n".join(verdicts(figures)))
    _show(f"\nSignature: {figures['signature']}\nReport: {page}")


def inspect(flags: Flags) -> None:
    from summarize.data.pairs import records
    from summarize.reporting.terminal import inspection_text
    from summarize.workflows import inspect as workflow

    settings = _settings(schema.Config, flags)
    read = workflow.read_all(flags["data"], settings)
    if "pairs" in flags:
        sys.stdout.writelines(json_line(r) for one in read.splits.values() for r in records(one))
        return
    result = workflow.inspect(settings, read)
    _show(json.dumps(result, indent=2) if "json" in flags else inspection_text(result))


def prepare(flags: Flags) -> None:
    from summarize.data.catalogue import DATA_SETS
    from summarize.workflows.prepare import prepare, prepare_public

    data, out, overwrite = flags["name"], Path(flags["out"]).expanduser(), "overwrite" in flags
    is_public = data in DATA_SETS and ("from" in flags or not Path(data).is_file())
    of_a_file = {"split_by", *schema.Reading.model_fields}
    if unused := sorted(flags.keys() & (of_a_file if is_public else {"from"})):
        known = "" if is_public else f" That is for {', '.join(DATA_SETS)}."
        raise UserError(f"`prepare {data}` does not take {schema.flag(unused[0])}.{known}")
    if is_public:
        counts = prepare_public(data, out, _path(flags, "from"), overwrite=overwrite)
    else:
        reading, by = _settings(schema.Reading, flags), flags.get("split_by")
        counts = prepare(data, out, reading, by, overwrite=overwrite)
    _show_counts(out, counts)


def negatives(flags: Flags) -> None:
    from summarize.workflows.prepare import prepare_negatives

    out = Path(flags["out"]).expanduser()
    _show_counts(out, prepare_negatives(flags["data"], _settings(schema.Config, flags), out))


def export(flags: Flags) -> None:
    from summarize.workflows.export import export

    out = Path(flags["out"]).expanduser()
    rerank = False if "no_rerank" in flags else None
    check = export(flags["model"], out, flags["quantization"], rerank, "overwrite" in flags)
    _show(f"Exported model: {out}")
    if check.sources:
        _show(
            f"Checked on {check.sources} of the run's validation sources: {check.changed} of the "
            "summaries changed."
        )
    else:
        _show("It is not checked, since only a run has sources. Evaluate it before using it.")


def average(flags: Flags) -> None:
    from summarize.workflows.average import average

    out = Path(flags["out"]).expanduser()
    runs = average(flags["runs"], out, "overwrite" in flags)
    _show(f"The mean of {len(runs)} models: {out}")


def smoke(flags: Flags) -> int:
    asked = _settings(schema.Hardware, flags)
    from summarize.workflows.smoke import run_checks

    failed = False
    for check in run_checks(asked):
        _show(f"{'ok  ' if check.passed else 'FAIL'} {check.text}")
        failed |= not check.passed
    return int(failed)
