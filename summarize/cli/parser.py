"""The commands and their flags. Settings' flags are made from their definitions in `config`."""

import argparse
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal, NoReturn, get_args, get_origin

import summarize
from summarize.config import schema
from summarize.data.catalogue import DATA_SETS
from summarize.runtime.errors import UserError, suggestion

_MODEL = "A run, a model folder, an export or a Hub name"
_TEXTS = "A text a line, or a table in any format that `train` reads"
_SAVED = "Unless given, these are the settings saved with the model."
_FITTED = "Where no default is shown, it is fitted to the data and the model, and printed."
_SWEEP = "A flag gives a setting one value for all trials. The test split is never scored."
_FLAG = re.compile(r"--?[A-Za-z][\w-]*(=|$)")
# The flags that say what is read: files, folders, and the fields in them.
_INPUTS = schema.settings_with(schema.Trait.PATH | schema.Trait.TEXT) - {"out"}
_INPUTS |= {"config", "document", "from", "prediction_field", "predictions", "split", "text"}
_INPUTS |= {"sources"}
# How to name several, where there is a way.
_FOR_SEVERAL = {
    "data": " For more training pairs, `train` takes --extra-data. Or join the files.",
    "source_field": ' To join fields, use --source-template "{one} {other}".',
    "target_field": " For several references, put all their fields after one --target-field.",
}
# Each is a beam or a sample, with a copy of the search's state.
_MOST_CANDIDATES = 256


class _Store(argparse.Action):
    """Keeps a flag's last value, as argparse does, but refuses to drop an input for another."""

    def __call__(self, parser: Any, namespace: Any, values: Any, _: str | None = None) -> None:
        if (
            self.dest in _INPUTS
            and (first := parser.stored.setdefault(self.dest, values)) != values
        ):
            raise UserError(
                f"{schema.flag(self.dest)} is given more than once, as {_shown(first)} and as "
                f"{_shown(values)}, and only one can be read. Give it once."
                f"{_FOR_SEVERAL.get(self.dest, '')}"
            )
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    """An argument parser that reports only the flags given, and raises `UserError`."""

    def __init__(self, **options: Any) -> None:
        # No abbreviations: a new flag would break the scripts that used them.
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)
        self.stored: dict[str, Any] = {}
        for name in (None, "store"):
            self.register("action", name, _Store)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def answers(self, words: Sequence[str]) -> list[str]:
        """A line for each of these words that is a flag which the command does not take."""
        known, lines = self._option_string_actions, []
        flags = (word.split("=")[0] for word in takewhile("--".__ne__, words) if _FLAG.match(word))
        for word in dict.fromkeys(flag for flag in flags if flag not in known):
            hint = suggestion(word, known) or f" See `{self.prog} --help`."
            lines.append(f"`{self.prog}` does not take {word}.{hint}")
        return lines

    def add_settings(self, *groups: type[schema.Settings], only: Sequence[str] = ()) -> None:
        for kind in groups:
            group = self.add_argument_group(kind.heading)
            for name, field in kind.model_fields.items():
                if (only and name not in only) or schema.Trait.NO_FLAG in schema.traits_of(field):
                    continue
                options: dict[str, Any] = {"help": field.description}
                if schema.is_switch(field):
                    negated = name.startswith("no_")
                    options["action"] = "store_true" if negated else argparse.BooleanOptionalAction
                elif get_origin(field.annotation) is Literal:
                    options["metavar"] = "|".join(get_args(field.annotation))
                else:
                    options["metavar"] = schema.metavar_of(field) or name.split("_")[-1].upper()
                if schema.is_tuple(field.annotation):
                    # A second --target-field may be meant to replace the first, or to add to it.
                    action = "store" if name == "target_field" else "extend"
                    options |= {"nargs": "+", "action": action}
                if field.default is not None and not schema.is_switch(field):
                    options["help"] += f" (default: {_shown(field.default)})"
                group.add_argument(schema.flag(name), **options)
                if name == "no_stem":  # A run's own choice is the default, so it must be undoable.
                    group.add_argument("--stem", dest=name, action="store_false", help="Undo that")


def _shown(value: Any) -> str:
    return shlex.join(value if isinstance(value, list | tuple) else [str(value)])


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"should be a whole number above 0, not {text!r}")
    return int(text)


def _candidates(text: str) -> int:
    if _count(text) > _MOST_CANDIDATES:
        raise argparse.ArgumentTypeError(f"should be at most {_MOST_CANDIDATES}, not {text}")
    return int(text)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 16:
        raise argparse.ArgumentTypeError(f"should be a number from 0 to 65535, not {text!r}")
    return int(text)


def _log_probability(text: str) -> float:
    with suppress(ValueError):
        if float(text) < 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"should be a log-probability such as -0.3, not {text!r}")


def _add_files_to_score(parser: _Parser) -> None:
    parser.add_argument(
        "--references",
        nargs="+",
        action="extend",
        metavar="FILE",
        help=f"{_TEXTS}. Each file gives each source a reference",
    )
    parser.add_argument(
        "--sources",
        metavar="FILE",
        help=f"{_TEXTS}. By default, the source field of the other files",
    )
    parser.add_argument(
        "--prediction-field", metavar="FIELD", help="In a table (default: prediction)"
    )
    of_texts = ["source_field", "source_template", "target_field", "target_list", "keep_marks"]
    parser.add_settings(schema.Reading, only=[*of_texts, "id_field", "encoding", "data_config"])
    parser.add_settings(schema.Scoring)
    parser.add_settings(schema.Hardware, only=["device"])


def _add_report_folder(parser: _Parser, default: str, *more: str) -> None:
    parser.add_argument("--out", metavar="DIR", help=default)
    parser.add_argument("--overwrite", action="store_true", help="Replace a report in --out")
    parser.add_settings(schema.Reporting, only=["no_examples", *more])


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    root = _Parser(prog="summarize", description=summarize.__doc__.splitlines()[0])
    root.add_argument("--version", action="version", version=summarize.__version__)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, job: str, epilog: str | None = None) -> _Parser:
        return commands.add_parser(name, help=job, description=job, epilog=epilog)

    train = command(
        "train", "Fine-tune, keep the best model, and score it on the test split", _FITTED
    )
    sweep = command(
        "sweep", "Try every combination of settings, and rank them on validation", _SWEEP
    )
    train.add_argument("--config", metavar="FILE", help="A TOML file of settings; flags beat it")
    sweep.add_argument(
        "--config", metavar="FILE", required=True, help="As for `train`, with a list for each axis"
    )
    sweep.add_argument("--out", metavar="DIR", required=True, help="The folder to write or resume")
    sweep.add_argument(
        "--keep-weights", action="store_true", help="Keep every model, now and on resuming"
    )
    for parser in (train, sweep):
        parser.add_settings(schema.Data, schema.Reading, schema.Learning, schema.Methods)
        parser.add_settings(schema.Decoding, schema.Hardware, schema.Scoring, schema.Reporting)
    train.add_settings(schema.Output)
    sweep.add_settings(schema.Output, only=["seeds", "resume", "save_every", "save_minutes"])

    evaluate = command("evaluate", "Decode a split and score it", _SAVED)
    evaluate.add_argument("--model", required=True, help=_MODEL)
    evaluate.add_argument("--data", help="A folder of splits or a file (default: the run's own)")
    evaluate.add_argument(
        "--split",
        choices=["train", "val", "test"],
        help="Of a folder (default: test)",
    )
    evaluate.add_argument(
        "--max-test-samples", type=_count, metavar="N", help="Only the first N pairs"
    )
    evaluate.add_argument("--out", metavar="DIR", help="By default a new folder under runs/")
    evaluate.add_argument("--overwrite", action="store_true", help="Replace an evaluation there")
    evaluate.add_settings(schema.Reading, schema.Decoding, schema.Selection)
    evaluate.add_settings(schema.Hardware, schema.Scoring, schema.Reporting)

    predict = command("predict", "Summarize a text, a file or standard input, a line each", _SAVED)
    predict.add_argument("--model", required=True, help=_MODEL)
    source = predict.add_mutually_exclusive_group()
    source.add_argument("--text", help="One text")
    source.add_argument(
        "--data", metavar="PATH", help=f"{_TEXTS}, or a folder of .txt or .md documents"
    )
    source.add_argument("--document", metavar="FILE", help="A file that is one text")
    predict.add_argument(
        "--out",
        metavar="FILE",
        help="The file to write. A .jsonl, .csv or .tsv keeps the input's other fields",
    )
    predict.add_argument("--overwrite", action="store_true", help="Replace a file there")
    predict.add_argument(
        "--candidates",
        type=_candidates,
        metavar="N",
        help=f"The N best summaries of each text, up to {_MOST_CANDIDATES}",
    )
    predict.add_argument(
        "--confidence", action="store_true", help="Also write each one's mean log-probability"
    )
    predict.add_argument(
        "--min-confidence", type=_log_probability, metavar="X", help="Write only those from X up"
    )
    of_sources = ["source_field", "source_template", "id_field", "keep_marks"]
    predict.add_settings(schema.Reading, only=[*of_sources, "encoding", "data_config"])
    predict.add_settings(schema.Decoding, schema.Selection, schema.Hardware)

    serve = command("serve", "Answer requests for summaries over HTTP", _SAVED)
    serve.add_argument("--model", required=True, help=_MODEL)
    serve.add_argument("--host", default="127.0.0.1", help="(default: 127.0.0.1)")
    serve.add_argument(
        "--port", type=_port, default=8000, help="0 takes a free one (default: 8000)"
    )
    serve.add_argument(
        "--max-queue",
        type=_count,
        default=256,
        metavar="N",
        help="Most texts that may wait (default: 256)",
    )
    serve.add_argument(
        "--no-token", action="store_true", help="Listen beyond loopback without SUMMARIZE_TOKEN"
    )
    serve.add_settings(schema.Decoding, schema.Selection, schema.Hardware)

    score = command("score", "ROUGE and other metrics for anyone's output")
    score.add_argument("--predictions", required=True, metavar="FILE", help=_TEXTS)
    _add_files_to_score(score)
    score.add_argument(
        "--cut-references",
        type=_count,
        metavar="N",
        help="Also score against references cut to N words, since there is no tokenizer here",
    )
    score.add_argument("--json", action="store_true", help="Print what scores.json holds")
    _add_report_folder(score, "Write a whole evaluation there, with its page", "group_by")

    compare = command("compare", "Systems side by side, with paired intervals and p-values")
    compare.add_argument(
        "systems",
        nargs="+",
        metavar="SYSTEM",
        help="A run, a folder of seeds, an evaluation or a file of predictions. Each is set "
        "against the first. Name them before --metrics and --target-field",
    )
    compare.add_argument(
        "--split", choices=["val", "test"], default="test", help="Of a run (default: test)"
    )
    compare.add_argument("--json", action="store_true", help="Print all figures as JSON")
    _add_report_folder(compare, "By default a new folder under runs/")
    _add_files_to_score(compare)

    report = command("report", "Write a report again, from what a run or an evaluation saved")
    report.add_argument("folder", metavar="FOLDER", help="A run or an evaluation")
    _add_report_folder(report, "By default FOLDER, whose report is replaced")

    inspect = command("inspect", "Count pairs, tokens, cuts, duplicates and leakage")
    inspect.add_argument("--data", required=True, help=schema.Data.model_fields["data"].description)
    shown = inspect.add_mutually_exclusive_group()
    shown.add_argument("--json", action="store_true", help="Print all figures as JSON")
    shown.add_argument("--pairs", action="store_true", help="Print only the pairs, as read")
    inspect.add_argument("--model", help="Whose tokenizer counts (default: that of `train`)")
    inspect.add_settings(schema.Data, only=["val_data", "test_data"])
    inspect.add_settings(schema.Reading)
    limits = ["max_source_length", "truncate", "max_target_length"]
    inspect.add_settings(schema.Decoding, only=["prefix", *limits])

    prepare = command(
        "prepare", "Write three split files, of a public data set or of your own file"
    )
    prepare.add_argument(
        "name", metavar="NAME|FILE", help=f"One of {', '.join(DATA_SETS)}, or a file"
    )
    prepare.add_argument(
        "--from",
        metavar="PATH",
        help="In place of the download: a folder of the published files, or MeQSum's workbook",
    )
    prepare.add_argument("--out", required=True, metavar="DIR", help="The folder to write")
    prepare.add_argument("--overwrite", action="store_true", help="Replace other data there")
    prepare.add_settings(schema.Data, only=["split_by"])
    prepare.add_settings(schema.Reading)

    negatives = command("negatives", "Write the training pairs with their foci and hard negatives")
    negatives.add_argument(
        "--data", required=True, help="As for `train`; its training split is used"
    )
    negatives.add_argument("--out", required=True, metavar="DIR", help="The folder to write")
    negatives.add_argument("--overwrite", action="store_true", help="Replace such files there")
    negatives.add_settings(schema.Data, only=["val_data", "test_data", "split_by", "keep_leaks"])
    negatives.add_settings(schema.Reading)

    export = command("export", "Write a CTranslate2 model, for faster `predict` and `evaluate`")
    export.add_argument("--model", required=True, help="A run, a model folder or a Hub name")
    export.add_argument("--out", required=True, metavar="DIR", help="The folder to write")
    export.add_argument(
        "--quantization",
        choices=["float32", "int8"],
        default="float32",
        help="The weights' type (default: float32)",
    )
    export.add_argument(
        "--no-rerank", dest="rerank", action="store_false", help="Needed for a run that reranks"
    )
    export.add_argument("--overwrite", action="store_true", help="Replace an export there")

    average = command("average", "Write one model with the mean weights of several runs")
    average.add_argument("runs", nargs="+", metavar="RUN", help="A folder of seeds, or runs")
    average.add_argument("--out", required=True, metavar="DIR", help="The folder to write")
    average.add_argument("--overwrite", action="store_true", help="Replace such a model there")

    smoke = command("smoke", "Check this machine and launch on synthetic data, with no download")
    smoke.add_settings(schema.Hardware)
    return root, commands.choices


def parse_arguments(argv: Sequence[str]) -> dict[str, Any]:
    """Return the command's name and the flags that were given, without any defaults."""
    root, commands = _parsers()
    try:
        arguments, unknown = root.parse_known_args(argv)
    except UserError as error:
        if argv and _FLAG.match(argv[0]):
            raise UserError(
                "A command comes before its flags, as in `summarize train`. See `summarize --help`."
            ) from None
        # A required flag is often missing because it was given under another name.
        answers = commands[argv[0]].answers(argv) if argv and argv[0] in commands else []
        raise UserError("\n".join([*answers, str(error)])) from None
    parser = commands[arguments.command]
    if unknown:
        stray = f"`{parser.prog}` does not take {unknown[0]}. See `{parser.prog} --help`."
        raise UserError("\n".join(parser.answers(unknown)) or stray)
    return vars(arguments)
