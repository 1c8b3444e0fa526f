"""The commands and their flags. Settings' flags are made from their definitions in `config`."""

import argparse
import re
import shlex
import textwrap
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

import summarize
from summarize.config import schema
from summarize.data.catalogue import DATA_SETS
from summarize.runtime.errors import UserError, suggestion

_MODEL = "A run, a model folder, an export or a Hub name"
_TEXTS = "A text a line, or a table in any format that `train` reads"
_REVIEW = "Also write a .csv sheet in which to correct the summaries, the most doubtful first"
_SAVED = "Unless given, these are the settings saved with the model."
_FITTED = "Where no default is shown, it is fitted to the data and the model, and printed."
_SWEEP = "A flag gives a setting one value for all trials. The test split is never scored."
# The flags that the short --help of `train` and `sweep` lists.
_COMMON = "data model out source-field target-field epochs batch-size lr recipe seeds resume config"
_FLAG = re.compile(r"--?[A-Za-z][\w-]*(=|$)")
# The flags that say what is read: files, folders, and the fields in them.
_INPUTS = schema.settings_with(schema.Trait.PATH | schema.Trait.TEXT) - {"out"}
_INPUTS |= {"config", "document", "from", "prediction_field", "predictions", "split", "text"}
_INPUTS |= {"sources", "shots_from"}
# The settings of `Reading` that apply where there are only sources.
_READING_SOURCES = {"source_field", "source_template", "id_field", "keep_marks", "encoding"}
_READING_SOURCES |= {"data_config"}
# How to name several inputs, where there is a way.
_FOR_SEVERAL = {
    "data": " For more training pairs, `train` takes --extra-data. Or join the files.",
    "source_field": ' To join fields, use --source-template "{one} {other}".',
    "target_field": " For several references, put all their fields after one --target-field.",
}
# Each candidate is a beam or a sample, with a copy of the search's state.
_MOST_CANDIDATES = 256


def parse_arguments(argv: Sequence[str]) -> dict[str, Any]:
    """Return the command's name and the flags that were given, without the settings' defaults."""
    root = _Parser(prog="summarize", description=summarize.__doc__.splitlines()[0])
    root.add_argument("--version", action="version", version=summarize.__version__)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, job: str, **options: Any) -> _Parser:
        return commands.add_parser(name, help=job, description=job, **options)

    for add_commands in (_add_training, _add_decoding, _add_scoring, _add_data, _add_models):
        add_commands(command)
    try:
        arguments, unknown = root.parse_known_args(argv)
    except UserError as error:
        if argv and _FLAG.match(argv[0]):
            raise UserError(
                "A command comes before its flags, as in `summarize train`. See `summarize --help`."
            ) from None
        # A required flag is often missing because it was given under another name.
        parser = commands.choices.get(argv[0]) if argv else None
        hints = parser.unknown_flags(argv) if parser else []
        raise UserError("\n".join([*hints, str(error)])) from None
    if unknown:
        parser = commands.choices[arguments.command]
        stray = f"`{parser.prog}` does not take {unknown[0]}.{parser.see_help}"
        raise UserError("\n".join(parser.unknown_flags(unknown)) or stray)
    return vars(arguments)


class _Store(argparse.Action):
    """Keeps a flag's last value, as argparse does, but refuses to drop an input for another."""

    def __call__(self, parser: Any, namespace: Any, values: Any, _: str | None = None) -> None:
        if self.dest in _INPUTS and (first := getattr(namespace, self.dest, values)) != values:
            raise UserError(
                f"{schema.flag(self.dest)} is given more than once, as {_shown(first)} and as "
                f"{_shown(values)}, and only one can be read. Give it once."
                f"{_FOR_SEVERAL.get(self.dest, '')}"
            )
        setattr(namespace, self.dest, values)


class _ShortHelp(argparse.Action):
    """Prints the common flags on one screen, with the example in `const`, and exits."""

    def __call__(self, parser: Any, *_: Any, **__: Any) -> None:
        print(f"usage: {parser.prog} [FLAG ...]\n{parser.description}\n")
        for name in _COMMON.split():
            action = parser._option_string_actions[f"--{name}"]
            start = f"  --{name} {action.metavar or ''}".ljust(24)
            print(textwrap.fill(action.help, 80, initial_indent=start, subsequent_indent=" " * 24))
        print(f"\nExample: {parser.prog} {self.const}\n{parser.epilog}")
        print(f"`{parser.prog} --help-all` shows the rest of the flags.")
        parser.exit()


class _Parser(argparse.ArgumentParser):
    """An argument parser that reports only the flags given, and raises `UserError`.

    With an `example`, --help is short, and --help-all lists every flag.
    """

    def __init__(self, example: str | None = None, **options: Any) -> None:
        # No abbreviations: a new flag would break the scripts that used them.
        super().__init__(
            **options, allow_abbrev=False, argument_default=argparse.SUPPRESS, add_help=not example
        )
        for name in (None, "store"):
            self.register("action", name, _Store)
        if example:
            self.add_argument(
                "-h", "--help", action=_ShortHelp, nargs=0, const=example, help="The common flags"
            )
            self.add_argument("--help-all", action="help", help="Every flag")
        self.see_help = f" See `{self.prog} {'--help-all' if example else '--help'}`."

    def error(self, message: str) -> NoReturn:
        lists = [a.option_strings[0] for a in self._get_optional_actions() if a.nargs == "+"]
        for name in (action.metavar for action in self._get_positional_actions()):
            if lists and f"required: {name}" in message:
                message += f". Put {name} before any flag of several values ({', '.join(lists)})"
        raise UserError(f"{message[0].upper()}{message[1:]}.{self.see_help}")

    def unknown_flags(self, words: Sequence[str]) -> list[str]:
        """Return a line of advice for each flag among `words` that the command does not take."""
        known = self._option_string_actions
        flags = (word.split("=")[0] for word in takewhile("--".__ne__, words) if _FLAG.match(word))
        return [
            f"`{self.prog}` does not take {flag}.{suggestion(flag, known) or self.see_help}"
            for flag in dict.fromkeys(flags)
            if flag not in known
        ]

    def option(self, usage: str, help: str, **options: Any) -> None:
        """Add a flag that takes a value. `usage` is as --help shows it, such as "--out DIR"."""
        name, _, metavar = usage.partition(" ")
        if "default" in options:
            help += " (default: %(default)s)"
        self.add_argument(name, metavar=metavar or None, help=help, **options)

    def switch(self, name: str, help: str) -> None:
        self.add_argument(name, action="store_true", help=help)

    def out_folder(self, replaced: str) -> None:
        self.option("--out DIR", "The folder to write", required=True)
        self.switch("--overwrite", f"Replace {replaced} there")

    def settings(self, *groups: type[schema.Settings], only: Collection[str] = ()) -> None:
        """Add a flag for each setting of these groups, or for those named in `only`."""
        for kind in groups:
            group = self.add_argument_group(kind.heading)
            for name, field in kind.model_fields.items():
                if (only and name not in only) or schema.Trait.NO_FLAG in schema.traits_of(field):
                    continue
                group.add_argument(schema.flag(name), **_flag_options(name, field))
                if name == "no_stem":  # A run's own choice is the default, so it must be undoable.
                    group.add_argument("--stem", dest=name, action="store_false", help="Undo that")


def _flag_options(name: str, field: FieldInfo) -> dict[str, Any]:
    """Return the arguments of `add_argument` for one setting."""
    if schema.is_switch(field):
        switch = "store_true" if name.startswith("no_") else argparse.BooleanOptionalAction
        return {"help": field.description, "action": switch}
    default = "" if field.default is None else f" (default: {_shown(field.default)})"
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    metavar = "|".join(choices) or schema.metavar_of(field) or name.split("_")[-1].upper()
    options = {"help": f"{field.description}{default}", "metavar": metavar}
    if schema.is_tuple(field.annotation):
        # A second --target-field may be meant to replace the first, or to add to it.
        options |= {"nargs": "+", "action": "store" if name == "target_field" else "extend"}
    return options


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


def _add_training(command: Callable[..., _Parser]) -> None:
    job = "Fine-tune, keep the best model, and score it on the test split"
    train = command("train", job, epilog=_FITTED, example="--data pairs.jsonl --out runs/first")
    train.option("--config FILE", "A TOML file of settings; flags beat it")

    job = "Try every combination of settings, and rank them on validation"
    sweep = command("sweep", job, epilog=_SWEEP, example="--config grid.toml --out runs/grid")
    sweep.option("--config FILE", "As for `train`, with a list for each axis", required=True)
    sweep.option("--out DIR", "The folder to write or resume", required=True)
    sweep.switch("--keep-weights", "Keep every model, now and on resuming")

    for parser in (train, sweep):
        parser.settings(schema.Data, schema.Reading, schema.Learning, schema.Methods)
        parser.settings(schema.Decoding, schema.Hardware, schema.Scoring, schema.Reporting)
    train.settings(schema.Output)
    sweep.settings(schema.Output, only=["seeds", "resume", "save_every", "save_minutes"])


def _add_decoding(command: Callable[..., _Parser]) -> None:
    evaluate = command("evaluate", "Decode a split and score it", epilog=_SAVED)
    evaluate.option("--model", _MODEL, required=True)
    evaluate.option("--data", "A folder of splits or a file (default: the run's own)")
    evaluate.option("--split", "Of a folder (default: test)", choices=["train", "val", "test"])
    evaluate.option("--max-test-samples N", "Only the first N pairs", type=_count)
    evaluate.option("--out DIR", "By default a new folder under runs/")
    evaluate.switch("--overwrite", "Replace an evaluation there")
    evaluate.option("--review FILE", _REVIEW)
    evaluate.settings(schema.Reading, schema.Decoding, schema.Selection)
    evaluate.settings(schema.Hardware, schema.Scoring, schema.Reporting)

    job = "Summarize a text, a file or standard input, a line each"
    predict = command("predict", job, epilog=_SAVED)
    predict.option("--model", _MODEL, required=True)
    source = predict.add_mutually_exclusive_group()
    source.add_argument("--text", help="One text")
    documents = f"{_TEXTS}, or a folder of .txt or .md documents"
    source.add_argument("--data", metavar="PATH", help=documents)
    source.add_argument("--document", metavar="FILE", help="A file that is one text")
    predict.option(
        "--out FILE", "The file to write. A .jsonl, .csv or .tsv keeps the input's other fields"
    )
    predict.switch("--overwrite", "Replace a file there")
    best = f"The N best summaries of each text, up to {_MOST_CANDIDATES}"
    predict.option("--candidates N", best, type=_candidates)
    predict.switch("--confidence", "Also write each one's mean log-probability")
    predict.option("--min-confidence X", "Write only those from X up", type=_log_probability)
    predict.option("--review FILE", _REVIEW)
    predict.settings(schema.Reading, only=[*_READING_SOURCES, "target_field"])
    predict.settings(schema.Decoding, schema.Selection, schema.Hardware)

    serve = command("serve", "Answer requests for summaries over HTTP", epilog=_SAVED)
    serve.option("--model", _MODEL, required=True)
    serve.option("--host", "The address to listen on", default="127.0.0.1")
    serve.option("--port", "0 takes a free one", type=_port, default=8000)
    serve.option("--max-queue N", "Most texts that may wait", type=_count, default=256)
    serve.switch("--no-token", "Listen beyond loopback without SUMMARIZE_TOKEN")
    serve.settings(schema.Decoding, schema.Selection, schema.Hardware)


def _add_scoring(command: Callable[..., _Parser]) -> None:
    score = command("score", "ROUGE and other metrics for anyone's output")
    score.option("--predictions FILE", _TEXTS, required=True)
    _add_files_to_score(score)
    cut = "Also score against references cut to N words, since there is no tokenizer here"
    score.option("--cut-references N", cut, type=_count)
    score.switch("--json", "Print what scores.json holds")
    _add_report_folder(score, "Write a whole evaluation there, with its page", "group_by")

    compare = command("compare", "Systems side by side, with paired intervals and p-values")
    compare.add_argument(
        "systems",
        nargs="+",
        metavar="SYSTEM",
        help="A run, a folder of seeds, an evaluation or a file of predictions. Each is set "
        "against the first. Name them before --metrics, --references and --target-field",
    )
    compare.option("--split", "Of a run (default: test)", choices=["val", "test"])
    compare.switch("--json", "Print all figures as JSON")
    _add_report_folder(compare, "By default a new folder under runs/")
    _add_files_to_score(compare)

    report = command("report", "Write a report again, from what a run or an evaluation saved")
    report.add_argument("folder", metavar="FOLDER", help="A run or an evaluation")
    _add_report_folder(report, "By default FOLDER, whose report is replaced")


def _add_files_to_score(parser: _Parser) -> None:
    references = f"{_TEXTS}. Each file gives each source a reference"
    parser.option("--references FILE", references, nargs="+", action="extend")
    parser.option("--sources FILE", f"{_TEXTS}. By default, the source field of the other files")
    parser.option("--prediction-field FIELD", "In a table (default: prediction)")
    parser.settings(schema.Reading, only=[*_READING_SOURCES, "target_field", "target_list"])
    parser.settings(schema.Scoring)
    parser.settings(schema.Hardware, only=["device"])


def _add_report_folder(parser: _Parser, help: str, *settings: str) -> None:
    parser.option("--out DIR", help)
    parser.switch("--overwrite", "Replace a report in --out")
    parser.settings(schema.Reporting, only=["no_examples", *settings])


def _add_data(command: Callable[..., _Parser]) -> None:
    inspect = command("inspect", "Count pairs, tokens, cuts, duplicates and leakage")
    inspect.add_argument("--data", required=True, help=schema.Data.model_fields["data"].description)
    shown = inspect.add_mutually_exclusive_group()
    shown.add_argument("--json", action="store_true", help="Print all figures as JSON")
    shown.add_argument("--pairs", action="store_true", help="Print only the pairs, as read")
    inspect.option("--model", "Whose tokenizer counts (default: that of `train`)")
    inspect.settings(schema.Data, only=["val_data", "test_data", "split_by"])
    inspect.settings(schema.Reading)
    limits = ["max_source_length", "truncate", "max_target_length"]
    inspect.settings(schema.Decoding, only=["prefix", "prompt", *limits])

    job = "Write three split files, of a public data set or of your own file"
    prepare = command("prepare", job)
    names = ", ".join(DATA_SETS)
    prepare.add_argument("name", metavar="NAME|FILE", help=f"One of {names}, or a file")
    local = "In place of the download: a folder of the published files, or MeQSum's workbook"
    prepare.option("--from PATH", local)
    prepare.out_folder("other data")
    prepare.settings(schema.Data, only=["split_by"])
    prepare.settings(schema.Reading)

    negatives = command("negatives", "Write the training pairs with their foci and hard negatives")
    negatives.option("--data", "As for `train`; its training split is used", required=True)
    negatives.out_folder("such files")
    negatives.settings(schema.Data, only=["val_data", "test_data", "split_by", "keep_leaks"])
    negatives.settings(schema.Reading)


def _add_models(command: Callable[..., _Parser]) -> None:
    export = command("export", "Write a CTranslate2 model, for faster `predict` and `evaluate`")
    export.option("--model", "A run, a model folder or a Hub name", required=True)
    export.out_folder("an export")
    types = ["float32", "int8"]
    export.option("--quantization", "The weights' type", choices=types, default="float32")
    export.switch("--no-rerank", "Needed for a run that reranks")

    average = command("average", "Write one model with the mean weights of several runs")
    average.add_argument("runs", nargs="+", metavar="RUN", help="A folder of seeds, or runs")
    average.out_folder("such a model")

    smoke = command("smoke", "Check this machine and launch on synthetic data, with no download")
    smoke.settings(schema.Hardware)
