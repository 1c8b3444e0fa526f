"""One function a command. Each takes the flags that were given, and imports what it needs."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from summarize import config, runs
from summarize.reporting.files import FILES, PAGE
from summarize.runtime.errors import UserError
from summarize.runtime.files import json_line
from summarize.runtime.logging import log, printable

if TYPE_CHECKING:
    from summarize.evaluation.result import Evaluation

Flags = dict[str, Any]
S = TypeVar("S", bound=config.Settings)


def _settings(kind: type[S], flags: Flags) -> S:
    return config.parse(kind, {k: v for k, v in flags.items() if k in kind.model_fields})


def _path(flags: Flags, name: str) -> Path | None:
    return Path(flags[name]).expanduser() if name in flags else None


def _show(text: str) -> None:
    """Print a result once, however many processes there are."""
    if os.environ.get("RANK", "0") == "0":
        print(printable(text), flush=True)


def _warn_of_outputs(evaluation: "Evaluation") -> None:
    for note in evaluation.notes[len(evaluation.warnings) :]:
        log.warning(note)


def _show_evaluation(folder: Path, split: str, page: Path) -> None:
    from summarize.evaluation.report import read_systems, table

    if os.environ.get("RANK", "0") == "0":  # The others may not have the files.
        systems = read_systems(folder)
        _show(f"\nROUGE on {systems['Model']['count']:,} {split} pairs\n\n{table(systems)}")
        report = page if page.exists() else folder / "report.md"  # An earlier release's run.
        _show(f"\nSignature: {systems['Model']['signature']}\nReport: {report}")


def train(flags: Flags) -> None:
    file = flags.pop("config", None)
    given = config.given_settings(flags, file)
    several = config.load_config(given).seeds  # Checked before the slower imports.
    from summarize import seeds
    from summarize.workflows.train import run_seeds, run_training

    if several:
        folder = run_seeds(given)
        if os.environ.get("RANK", "0") == "0":
            _show(f"\n{seeds.markdown(seeds.read_summary(folder))}\nRuns: {folder}")
        return
    run, evaluation, _ = run_training(given)
    if evaluation:
        _warn_of_outputs(evaluation)
    split = "test" if (run / "test" / "scores.json").exists() else "val"
    _show_evaluation(run / split, split, run / PAGE)
    _show(f"Model: {run / 'model'}")


def evaluate(flags: Flags) -> None:
    from summarize.workflows.evaluate import Request, run_evaluation

    request = Request(
        flags["model"],
        flags.get("data"),
        flags.get("split"),
        flags.get("max_test_samples"),
        _settings(config.Reading, flags),
        _settings(config.Inference, flags),
        _settings(config.Reporting, flags),
    )
    folder, evaluation = run_evaluation(request, _path(flags, "out"), "overwrite" in flags)
    _warn_of_outputs(evaluation)
    _show_evaluation(folder, evaluation.split, folder / PAGE)


def predict(flags: Flags) -> None:
    from summarize.workflows.predict import Request, run_prediction

    request = Request(
        flags["model"],
        flags.get("text"),
        flags.get("data"),
        _path(flags, "out"),
        flags.get("candidates"),
        _settings(config.Reading, flags),
        _settings(config.Inference, flags),
    )
    run_prediction(request)


def score(flags: Flags) -> None:
    from summarize.data.outputs import check_together, read_predictions, read_references
    from summarize.evaluation import cutting
    from summarize.evaluation.report import table
    from summarize.evaluation.result import empty_warning
    from summarize.evaluation.rouge import score_pairs
    from summarize.evaluation.words import opening_words

    reading = _settings(config.Reading, flags)
    predictions = read_predictions(flags["predictions"], flags.get("prediction_field"), reading)
    references = read_references(flags["references"], reading)
    check_together(predictions, references)
    scores = score_pairs(predictions.firsts, references.rows)
    for warning in empty_warning(scores):
        log.warning(warning)
    summary = scores.summary()
    if limit := flags.get("cut_references"):
        cut = cutting.Cut(limit, "words", opening_words)
        summary[cutting.KEY] = cut.scores(predictions.firsts, references.rows)
    if "json" in flags:
        _show(json.dumps(summary, indent=2))
    else:
        _show(table(cutting.with_cut(f"{summary['count']:,} pairs", summary)))
        _show(f"\nSignature: {scores.signature}")


def report(flags: Flags) -> None:
    from summarize.reporting.writing import write_report

    folder, out = Path(flags["folder"]).expanduser(), _path(flags, "out")
    if out is not None:
        runs.check_free(out, FILES, "overwrite" in flags)
    _show(f"Report: {write_report(folder, examples='no_examples' not in flags, out=out)}")


def compare(flags: Flags) -> None:
    from summarize.evaluation.comparison import Comparison
    from summarize.reporting import comparison as view
    from summarize.reporting.saved import is_evaluation
    from summarize.reporting.tables import plain
    from summarize.workflows import compare as systems

    if (out := _path(flags, "out")) is not None:
        if is_evaluation(out):
            raise UserError(f"{out} is an evaluation. Give --out a folder of its own.")
        runs.check_free(out, view.FILES, "overwrite" in flags)
    files = flags.get("references", []), flags.get("prediction_field")
    entries = systems.load(
        flags["systems"], flags["split"], *files, _settings(config.Reading, flags)
    )
    comparison, folder = Comparison(entries), out or runs.new_folder("comparison")
    page = view.write_comparison(comparison, folder, with_examples="no_examples" not in flags)
    for warning in comparison.figures["warnings"]:
        log.warning(warning)
    if "json" in flags:
        log.info(f"Report: {page}")
        _show(json.dumps(comparison.figures, indent=2))
        return
    for table in view.all_tables(comparison.figures):
        _show(f"{table.title}\n\n{plain(table)}\n")
    _show("\n".join(view.verdicts(comparison.figures)))
    _show(f"\nSignature: {comparison.figures['signature']}\nReport: {page}")


def inspect(flags: Flags) -> None:
    from summarize.cli.audit_view import show
    from summarize.data.pairs import records
    from summarize.data.reader import Reader
    from summarize.workflows import inspect as inspection

    settings = _settings(config.Config, flags)
    run = Path(settings.model).expanduser()
    reader = Reader(settings, runs.read_config(run) if runs.is_run(run) else None)
    splits = inspection.read_all(settings, reader)
    if "pairs" in flags:
        sys.stdout.writelines(json_line(r) for pairs in splits.values() for r in records(pairs))
        return
    result = inspection.inspect(settings, splits, reader.warnings)
    _show(json.dumps(result, indent=2) if "json" in flags else show(result))


def prepare(flags: Flags) -> None:
    from summarize.data import meqsum
    from summarize.data.preparing import prepare

    out, overwrite = Path(flags["out"]).expanduser(), "overwrite" in flags
    of_a_file = {"split_by", *config.Reading.model_fields}
    if unused := sorted(flags.keys() & (of_a_file if flags["name"] == "meqsum" else {"from"})):
        raise UserError(f"`prepare {flags['name']}` does not take {config.flag(unused[0])}.")
    if flags["name"] == "meqsum":
        counts = meqsum.prepare(out, _path(flags, "from"), overwrite=overwrite)
        log.info(meqsum.CREDIT)
    else:
        reading, by = _settings(config.Reading, flags), flags.get("split_by")
        counts = prepare(flags["name"], out, reading, by, overwrite=overwrite)
    for name, count in counts.items():
        _show(f"{out / name}: {count} pairs")


def negatives(flags: Flags) -> None:
    from summarize.data.preparing import prepare_negatives

    out = Path(flags["out"]).expanduser()
    for name, count in prepare_negatives(_settings(config.Config, flags), out).items():
        _show(f"{out / name}: {count} pairs")


def export(flags: Flags) -> None:
    from summarize.workflows.export import export

    out = Path(flags["out"]).expanduser()
    export(flags["model"], out, flags["quantization"], "overwrite" in flags)
    _show(f"Exported model: {out}")


def smoke(flags: Flags) -> int:
    asked = _settings(config.Hardware, flags)
    from summarize.workflows.smoke import run_checks

    failed = False
    for check in run_checks(asked):
        _show(f"{'ok  ' if check.passed else 'FAIL'} {check.text}")
        failed |= not check.passed
    return int(failed)
