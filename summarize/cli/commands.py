"""One function a command. Each takes the flags that were given, and imports what it needs."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from summarize import config, runs
from summarize.data.rows import decode_lines
from summarize.data.texts import one_line, plain_lines, read_column, read_for_scoring
from summarize.errors import UserError
from summarize.files import json_lines, make_folder, write_text
from summarize.messages import log, printable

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


def _show_evaluation(evaluation: "Evaluation", folder: Path) -> None:
    from summarize.evaluation.report import table

    for note in evaluation.notes[len(evaluation.warnings) :]:
        log.warning(note)
    _show(f"\nROUGE on {len(evaluation.pairs):,} {evaluation.split} pairs\n")
    _show(table(evaluation.systems))
    _show(f"\nSignature: {evaluation.scores.signature}\nReport: {folder / 'report.md'}")


def train(flags: Flags) -> None:
    file = flags.pop("config", None)
    settings = config.load_config(flags, file)
    from summarize.pipeline import run_training

    run, evaluation, _ = run_training(settings)
    _show_evaluation(evaluation, run / evaluation.split)
    _show(f"Model: {run / 'model'}")


def evaluate(flags: Flags) -> None:
    from summarize.pipeline import run_evaluation

    folder, evaluation = run_evaluation(
        flags["model"],
        flags.get("data"),
        flags["split"],
        flags.get("max_test_samples"),
        _path(flags, "out"),
        "overwrite" in flags,
        _settings(config.FieldNames, flags),
        _settings(config.Inference, flags),
    )
    _show_evaluation(evaluation, folder)


def predict(flags: Flags) -> None:
    from summarize.decoding.summarizer import open_engine, summarize_texts
    from summarize.evaluation.report import describe
    from summarize.processes import join

    asked, out = _settings(config.Inference, flags), _path(flags, "out")
    processes = join(asked.device)
    texts = processes.on_main(lambda: _read_sources(flags, out))
    with processes.together():
        engine = open_engine(flags["model"], asked, processes)
    log.info(f"Decoding: {describe(engine.settings)}")
    summaries = summarize_texts(engine, texts, processes)
    if not processes.is_main:
        return
    lines = "".join(one_line(summary) + "\n" for summary in summaries)
    if out is None:
        sys.stdout.write(printable(lines) if sys.stdout.isatty() else lines)
    elif out.suffix.lower() == ".jsonl":
        rows = ({"chq": t, "prediction": s} for t, s in zip(texts, summaries, strict=True))
        write_text(out, json_lines(rows))
    else:
        write_text(out, lines)


def _read_sources(flags: Flags, out: Path | None) -> list[str]:
    """The texts to summarize, once it is clear that their summaries can be written."""
    data = _path(flags, "data")
    if out is not None:
        if out.exists() and not out.is_file():
            raise UserError(f"{out} is not an ordinary file. Give --out a file name.")
        if out.suffix.lower() in {".json", ".csv", ".tsv", ".xlsx"}:
            raise UserError(f"{out.suffix} files are not written. End --out in .jsonl or .txt.")
        if data and data.resolve() == out.resolve():
            raise UserError(f"--out would replace the input, {data}. Choose another file.")
        make_folder(out.parent)
    if data is not None:
        run = Path(flags["model"]).expanduser()
        own = [runs.read_config(run).source_field] if runs.is_run(run) else []
        fields = [flags["source_field"]] if "source_field" in flags else [*own, "chq"]
        return read_column(data, fields, "--source-field").texts
    if "text" in flags:
        return ["\n".join(decode_lines([os.fsencode(flags["text"])], "--text"))]
    if sys.stdin.isatty():
        log.info("Reading a text a line from the keyboard. End with Ctrl-D.")
    return plain_lines(list(decode_lines(sys.stdin.buffer, "standard input")), "Standard input")


def score(flags: Flags) -> None:
    from summarize.evaluation.report import table
    from summarize.evaluation.result import empty_warning
    from summarize.evaluation.rouge import score_pairs

    predictions, references = read_for_scoring(
        Path(flags["predictions"]).expanduser(),
        Path(flags["references"]).expanduser(),
        flags.get("prediction_field"),
        flags.get("target_field", "faq"),
    )
    scores = score_pairs(predictions, references)
    for warning in empty_warning(scores):
        log.warning(warning)
    if blank := references.count(""):
        log.warning(f"{blank:,} of {len(references):,} references are blank, and score 0.")
    if "json" in flags:
        _show(json.dumps(scores.summary(), indent=2))
    else:
        _show(table({f"{len(references):,} pairs": scores.summary()}))
        _show(f"\nSignature: {scores.signature}")


def prepare(flags: Flags) -> None:
    from summarize.data import meqsum

    out = Path(flags["out"]).expanduser()
    counts = meqsum.prepare(out, _path(flags, "from"), overwrite="overwrite" in flags)
    log.info(meqsum.CREDIT)
    for name, count in counts.items():
        _show(f"{out / name}: {count} pairs")


def export(flags: Flags) -> None:
    from summarize.decoding.export import export

    out = Path(flags["out"]).expanduser()
    export(flags["model"], out, flags["quantization"], "overwrite" in flags)
    _show(f"Exported model: {out}")


def smoke(flags: Flags) -> int:
    asked = _settings(config.Hardware, flags)
    from summarize.smoke import run_checks

    failed = False
    for check in run_checks(asked):
        _show(f"{'ok  ' if check.passed else 'FAIL'} {check.text}")
        failed |= not check.passed
    return int(failed)
