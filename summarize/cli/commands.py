"""One function a command. Each takes the flags that were given, and imports what it needs."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from summarize import config, runs
from summarize.errors import UserError
from summarize.files import json_line, json_lines, make_folder, write_text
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


def _warn_of_outputs(evaluation: "Evaluation") -> None:
    for note in evaluation.notes[len(evaluation.warnings) :]:
        log.warning(note)


def _show_evaluation(folder: Path, split: str) -> None:
    from summarize.evaluation.report import read_systems, table

    if os.environ.get("RANK", "0") == "0":  # The others may not have the files.
        systems = read_systems(folder)
        _show(f"\nROUGE on {systems['Model']['count']:,} {split} pairs\n\n{table(systems)}")
        _show(f"\nSignature: {systems['Model']['signature']}\nReport: {folder / 'report.md'}")


def train(flags: Flags) -> None:
    file = flags.pop("config", None)
    given = config.given_settings(flags, file)
    several = config.load_config(given).seeds  # Checked before the slower imports.
    from summarize import seeds
    from summarize.pipeline import run_seeds, run_training

    if several:
        folder = run_seeds(given)
        if os.environ.get("RANK", "0") == "0":
            _show(f"\n{seeds.markdown(seeds.read_summary(folder))}\nRuns: {folder}")
        return
    run, evaluation, _ = run_training(given)
    if evaluation:
        _warn_of_outputs(evaluation)
    split = "test" if (run / "test" / "scores.json").exists() else "val"
    _show_evaluation(run / split, split)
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
        _settings(config.Reading, flags),
        _settings(config.Inference, flags),
    )
    _warn_of_outputs(evaluation)
    _show_evaluation(folder, evaluation.split)


def predict(flags: Flags) -> None:
    from summarize.data.texts import one_line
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
    from summarize.data import columns, fields
    from summarize.data.source import Source

    data, reading = _path(flags, "data"), _settings(config.Reading, flags)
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
        own = runs.read_config(run).source_field if runs.is_run(run) else None
        want = fields.source(reading.source_field, own)
        return columns.read_column(flags["data"], want, reading).texts
    if "text" in flags:
        source = Source("--text", os.fsencode(flags["text"]), reading.encoding)
        return ["\n".join(line.rstrip("\r\n") for line in source.lines())]
    if sys.stdin.isatty():
        log.info("Reading a text a line from the keyboard. End with Ctrl-D.")
    return columns.plain_lines(
        Source.of_stream("Standard input", sys.stdin.buffer, reading.encoding)
    )


def score(flags: Flags) -> None:
    from summarize.data.columns import read_for_scoring
    from summarize.evaluation.report import table
    from summarize.evaluation.result import empty_warning
    from summarize.evaluation.rouge import score_pairs

    predictions, references = read_for_scoring(
        flags["predictions"],
        flags["references"],
        flags.get("prediction_field"),
        _settings(config.Reading, flags),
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


def inspect(flags: Flags) -> None:
    from summarize import inspection
    from summarize.cli.audit_view import show
    from summarize.data.reader import Reader

    settings = _settings(config.Config, flags)
    splits = inspection.read_all(settings, reader := Reader(settings))
    if "pairs" in flags:
        sys.stdout.writelines(json_line(p._asdict()) for pairs in splits.values() for p in pairs)
        return
    result = inspection.inspect(settings, splits, reader.warnings)
    _show(json.dumps(result, indent=2) if "json" in flags else show(result))


def prepare(flags: Flags) -> None:
    from summarize.data import meqsum
    from summarize.data.prepare import prepare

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
    from summarize.data.prepare import prepare_negatives

    out = Path(flags["out"]).expanduser()
    for name, count in prepare_negatives(_settings(config.Config, flags), out).items():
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
