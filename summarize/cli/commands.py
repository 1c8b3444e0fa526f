"""A function for each command: it hands the flags to a workflow, and prints the result.

Each imports its own workflow, so that no command waits for the libraries of another.
"""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from summarize.config import schema
from summarize.config.loading import given_settings, load_config
from summarize.runtime.allocator import rare_collections
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line
from summarize.runtime.logging import is_first_process, log, printable

if TYPE_CHECKING:
    from summarize.evaluation.result import Evaluation
    from summarize.runs.evaluation import EvaluationFolder
    from summarize.runs.run import Run

Flags = dict[str, Any]
S = TypeVar("S", bound=schema.Settings | schema.Composed)


def _settings(kind: type[S], flags: Flags) -> S:
    return schema.parse(kind, {k: v for k, v in flags.items() if k in schema.fields_of(kind)})


def _path(flags: Flags, name: str) -> Path | None:
    return Path(flags[name]).expanduser() if name in flags else None


def _show(text: str) -> None:
    """Print a result once, however many processes there are."""
    if is_first_process():
        print(printable(text), flush=True)


def _show_examples(run: "Run", given: Flags) -> None:
    """Print a few summaries beside their sources, but never into a log or a pipe."""
    if sys.stdout.isatty() and not (
        given.get("no_examples") or run.read_config().reporting.no_examples
    ):
        from rich.console import Console

        from summarize.reporting.terminal import preview

        Console().print(preview(run.last_evaluation()))


def _show_evaluation(saved: "EvaluationFolder", page: Path, made: "Evaluation | None") -> None:
    """Print a saved evaluation's table. If it was `made` just now, warn of its summaries too."""
    from summarize.data.findings import warn
    from summarize.evaluation.metrics import names_in
    from summarize.reporting.examples import marks_of, support_of
    from summarize.reporting.terminal import score_table
    from summarize.runs.evaluation import MARKDOWN

    warn(made.output_findings if made else ())
    title = f"{names_in(saved.scores)} on {saved.scores['count']:,} {saved.details['split']} pairs"
    _show(f"\n{title}\n\n{score_table(saved.systems)}")
    _show(f"\n{marks_of(saved)}")
    if support := support_of(saved) if "faithfulness" in saved.scores else None:
        _show(f"\n{support.sentence}")
    report = page if page.exists() else saved.path / MARKDOWN  # Not every stored run has a page.
    _show(f"\nSignature: {saved.scores['signature']}\nReport: {report}")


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
        _show_evaluation(run.last_evaluation(), run.page, evaluation)
        _show(f"Model: {run.model}")
        _show_examples(run, given)


def sweep(flags: Flags) -> None:
    file, out, keep = flags.pop("config"), flags.pop("out"), flags.pop("keep_weights", False)
    given = given_settings(flags, file, is_grid=True)
    from summarize.reporting.tables import plain
    from summarize.workflows.sweep import Sweep

    if result := (made := Sweep(given, Path(out).expanduser(), keep)).run():
        table, folder = result.table, made.folder
        _show(f"\n{table.title}\n\n{plain(table)}\n\n{result.verdict}\n{table.note}")
        _show(f"\nReport: {folder.page}\nThe leader's settings: {made.best}")


def evaluate(flags: Flags) -> None:
    from summarize.runs.evaluation import PAGE
    from summarize.workflows.evaluate import EvaluationRequest, run_evaluation

    request = EvaluationRequest(
        flags["model"],
        flags.get("data"),
        flags.get("split"),
        flags.get("max_test_samples"),
        _settings(schema.Reading, flags),
        _settings(schema.Inference, flags),
        _settings(schema.Reporting, flags),
        _settings(schema.Scoring, flags),
    )
    folder, evaluation = run_evaluation(request, _path(flags, "out"), "overwrite" in flags)
    if is_first_process():
        _show_evaluation(folder, folder.path / PAGE, evaluation)


@rare_collections()
def predict(flags: Flags) -> None:
    from summarize.workflows.predict import PredictionRequest, run_prediction

    request = PredictionRequest(
        flags["model"],
        flags.get("text"),
        flags.get("document"),
        flags.get("data"),
        _path(flags, "out"),
        flags.get("candidates"),
        _settings(schema.Reading, flags),
        _settings(schema.Inference, flags),
        "confidence" in flags,
        flags.get("min_confidence"),
        "overwrite" in flags,
    )
    run_prediction(request, sys.stdout)


def serve(flags: Flags) -> None:
    asked = _settings(schema.Inference, flags)
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise UserError(
            "Serving needs Starlette and uvicorn. Run `make setup EXTRAS=serve`, or "
            "`pip install starlette uvicorn`."
        )
    from summarize.server.app import serve

    serve(
        flags["model"], asked, flags["host"], flags["port"], flags["max_queue"], "no_token" in flags
    )


def score(flags: Flags) -> None:
    from summarize.data.findings import warn
    from summarize.evaluation import unsupported
    from summarize.evaluation.result import with_cut
    from summarize.reporting.terminal import score_table
    from summarize.runs.evaluation import PAGE
    from summarize.workflows.score import ScoreRequest, evaluate_files, score_files

    if own := [name for name in flags.get("metrics", ()) if ":" in name]:
        flags["metrics"] = [name for name in flags["metrics"] if name not in own]
    request = ScoreRequest(
        flags["predictions"],
        flags.get("references", []),
        flags.get("sources"),
        flags.get("prediction_field"),
        _settings(schema.Reading, flags),
        _settings(schema.Scoring, flags),
        _settings(schema.Reporting, flags),
        _settings(schema.Hardware, flags).device,
        own,
    )
    if out := _path(flags, "out"):
        folder, evaluation = evaluate_files(request, out, "overwrite" in flags)
        if "json" in flags:
            warn(evaluation.output_findings)
            log.info(f"Report: {out / PAGE}")
            _show(json.dumps(evaluation.summary, indent=2))
        elif is_first_process():
            _show_evaluation(folder, out / PAGE, evaluation)
        return
    summary = score_files(request)
    if "json" in flags:
        _show(json.dumps(summary, indent=2))
    else:
        _show(score_table(with_cut(f"{summary['count']:,} pairs", summary)))
        if marks := summary.get(unsupported.KEY):
            _show(f"\n{unsupported.sentence(marks['summaries'], summary['count'])}")
        _show(f"\nSignature: {summary['signature']}")


def report(flags: Flags) -> None:
    from summarize.workflows.report import write_report

    page = write_report(
        Path(flags["folder"]).expanduser(),
        _path(flags, "out"),
        examples="no_examples" not in flags,
        overwrite="overwrite" in flags,
    )
    _show(f"Report: {page}")


def compare(flags: Flags) -> None:
    from summarize.reporting.comparison import all_tables, verdicts
    from summarize.reporting.tables import plain
    from summarize.workflows.compare import ComparisonRequest, run_comparison

    request = ComparisonRequest(
        flags["systems"],
        flags["split"],
        flags.get("references", []),
        flags.get("sources"),
        flags.get("prediction_field"),
        _settings(schema.Reading, flags),
        _settings(schema.Scoring, flags),
        _settings(schema.Hardware, flags).device,
    )
    figures, page = run_comparison(
        request,
        _path(flags, "out"),
        examples="no_examples" not in flags,
        overwrite="overwrite" in flags,
    )
    if "json" in flags:
        log.info(f"Report: {page}")
        _show(json.dumps(figures, indent=2))
        return
    for table in all_tables(figures):
        _show(f"{table.title}\n\n{plain(table)}\n")
    _show("\n".join(verdicts(figures)))
    _show(f"\nSignature: {figures['signature']}\nReport: {page}")


def inspect(flags: Flags) -> None:
    from summarize.data.pairs import records
    from summarize.reporting.terminal import show
    from summarize.workflows import inspect as workflow

    settings = _settings(schema.Config, flags)
    splits, findings = workflow.read_all(flags["data"], settings)
    if "pairs" in flags:
        sys.stdout.writelines(json_line(r) for pairs in splits.values() for r in records(pairs))
        return
    result = workflow.inspect(settings, splits, findings)
    _show(json.dumps(result, indent=2) if "json" in flags else show(result))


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
    for name, count in counts.items():
        _show(f"{out / name}: {count} pairs")


def negatives(flags: Flags) -> None:
    from summarize.workflows.prepare import prepare_negatives

    out = Path(flags["out"]).expanduser()
    for name, count in prepare_negatives(
        flags["data"], _settings(schema.Config, flags), out
    ).items():
        _show(f"{out / name}: {count} pairs")


def export(flags: Flags) -> None:
    from summarize.workflows.export import export

    out = Path(flags["out"]).expanduser()
    how = flags["quantization"], flags.get("rerank"), "overwrite" in flags
    check = export(flags["model"], out, *how)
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

    runs = average(flags["runs"], out := Path(flags["out"]).expanduser(), "overwrite" in flags)
    _show(f"The mean of {len(runs)} models: {out}")


def smoke(flags: Flags) -> int:
    asked = _settings(schema.Hardware, flags)
    from summarize.workflows.smoke import run_checks

    failed = False
    for check in run_checks(asked):
        _show(f"{'ok  ' if check.passed else 'FAIL'} {check.text}")
        failed |= not check.passed
    return int(failed)
