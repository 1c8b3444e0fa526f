import re
from dataclasses import fields
from pathlib import Path

import pytest

import summarize
from summarize import UserError
from summarize.cli.parser import parse_arguments
from summarize.config.schema import Config, flag
from summarize.runtime.trainer_flags import EXPLAINED, RENAMED
from summarize.workflows.compare import ComparisonRequest
from summarize.workflows.evaluate import EvaluationRequest
from summarize.workflows.predict import PredictionRequest
from summarize.workflows.score import ScoreRequest
from tests.support import ROOT, succeed


def refusal(line):
    with pytest.raises(UserError) as caught:
        parse_arguments(line.split())
    return str(caught.value)


@pytest.mark.parametrize(
    ("start", "names"),
    [
        ("train", "data val-data test-data model config source-field target-field data-config"),
        ("evaluate", "model"),
        ("evaluate --model m", "data id-field"),
        ("predict --model m", "data text document source-template"),
        ("score --references r", "predictions sources bertscore-model"),
        ("sweep --out o", "config"),
        ("serve", "model"),
        ("compare x y", "prediction-field target-field"),
        ("inspect --data d", "model val-data"),
        ("prepare meqsum --out o", "from split-by"),
        ("negatives --out o", "data"),
        ("export --out o", "model"),
    ],
)
def test_an_input_that_is_named_twice_is_refused(start, names):
    for name in names.split():
        found = refusal(f"{start} --{name}=one --{name} two")
        assert f"--{name} is given more than once, as one and as two" in found


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("train --data a --data a --epochs 1 --epochs 2", {"data": "a", "epochs": "2"}),
        ("train --extra-data a --extra-data b", {"extra_data": ["a", "b"]}),
        ("score --predictions p --references a --references b", {"references": ["a", "b"]}),
    ],
)
def test_a_repeated_flag_that_loses_no_input_is_taken(line, values):
    assert parse_arguments(line.split()).items() >= values.items()


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_help_fits_one_screen_and_help_all_has_the_rest(cli, command):
    status, short, _ = cli(command, "--help")
    assert (status, cli(command, "-h")[1]) == (0, short)
    assert len(short.splitlines()) <= 24 and max(map(len, short.splitlines())) <= 80
    listed = re.findall(r"^  (--[a-z-]+)", short, re.MULTILINE)
    assert len(listed) == 12 and {"--data", "--model", "--out", "--config"} <= set(listed)
    assert f"`summarize {command} --help-all`" in short
    example = re.search("Example: summarize (.*)", short)[1]
    assert parse_arguments(example.split())["command"] == command

    status, whole, _ = cli(command, "--help-all")
    assert status == 0 and all(name in whole for name in [*listed, "--lora-rank", "--beams"])
    assert f"{command} --help-all`" in refusal(f"{command} --config c --out o --zzzz")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("compare --metrics chrf A B", "SYSTEM"),
        ("compare --references r.txt A B", "SYSTEM"),
        ("prepare --target-field x FILE", "NAME|FILE"),
        ("prepare --target-field x FILE --out o", "NAME|FILE"),
    ],
)
def test_an_argument_that_a_flag_swallowed_is_told_to_go_first(line, name):
    advice = refusal(line).partition(f"Put {name} before any flag of several values")[2]
    assert line.split()[1] in advice


@pytest.mark.parametrize("line", ["prepare FILE --target-field x", "report", "average --out o"])
def test_other_missing_arguments_get_no_advice_on_their_order(line):
    assert "required" in refusal(line) and "before" not in refusal(line)


@pytest.mark.parametrize(
    ("command", "request_type"),
    [
        ("evaluate", EvaluationRequest),
        ("predict", PredictionRequest),
        ("score", ScoreRequest),
        ("compare", ComparisonRequest),
    ],
)
def test_each_field_of_a_request_is_settings_or_is_named_as_its_flag(cli, command, request_type):
    """A field of any other name would silently keep its default."""
    taken = set(re.findall("--[a-z-]+", cli(command, "--help")[1]))
    for field in fields(request_type):
        is_settings = hasattr(field.type, "model_fields")
        assert is_settings or flag(field.name) in taken or field.name in ("systems", "own_metrics")


def test_candidates_have_a_limit():
    assert parse_arguments(["predict", "--model=m", "--candidates=256"])["candidates"] == 256
    assert "at most 256, not 257" in refusal("predict --model m --candidates 257")


@pytest.mark.parametrize(
    ("words", "command"),
    [
        (["train", "ARGS=--epochs 2"], "train --data data/sample --epochs 2"),
        (["train", "ARGS=--data=mine"], "train --data=mine"),
        (["train", "ARGS=--config mine.toml"], "train --config mine.toml"),
        (["train", "DATA=a", "ARGS=--data b"], "train --data a --data b"),
        (["evaluate"], "evaluate --model runs/latest"),
        (["evaluate", "ARGS=--model m"], "evaluate --model m"),
        (["evaluate", "RUN=r", "ARGS=--model m"], "evaluate --model r --model m"),
    ],
)
def test_only_the_defaults_of_make_give_way_to_its_arguments(words, command):
    out, _ = succeed(
        ["make", "-sf", ROOT / "Makefile", "VENV=", "LAUNCH=echo", *words], {"MAKEFLAGS": ""}
    )
    assert out == f"-m summarize {command}\n"


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("train --learning_rate 1e-4", "take --learning_rate. Use --lr."),
        ("train --learning-rate=1e-4", "take --learning-rate. Use --lr."),
        ("train --max_source_length 9", "Did you mean --max-source-length?"),
        ("train --max_length 9", "Use --max-target-length."),
        ("train --test_file f", "Use --test-data."),
        ("evaluate --model m --test_file f", "Use --data."),
        ("evaluate --model_name_or_path m", "Use --model."),
        ("inspect --train_file f", "Use --data."),
        ("evaluate --model m --learning_rate 1", "It is --lr in `train`, and has no use here."),
        ("--model_name_or_path m --do_train", "as in `summarize train`"),
        ("train --modle m", "Did you mean --model?"),
        ("train --batch 2", "Did you mean --batch-size?"),
        ("train -lr 2", "Did you mean --lr?"),
        ("train --data a b", "does not take b."),
        ("train --prefix -x", "expected one argument"),
    ],
)
def test_an_unknown_flag_is_answered_with_ours(line, answer):
    assert answer in refusal(line)


def test_every_flag_of_a_pasted_command_is_answered():
    found = refusal("train --train_file f --text_column t --seed 1 --num_train_epochs 3 --bf16")
    assert [line.split(". ")[1] for line in found.splitlines()] == [
        *("Use --data.", "Use --source-field.", "Use --epochs.", "Set --precision to bf16."),
    ]


def test_a_key_or_a_keyword_is_answered_in_its_own_spelling(cli):
    Path("c.toml").write_text("num_train_epochs = 3\nper-device-train-batch-size = 8")
    err = cli("train", "--config", "c.toml")[2]
    assert "no setting num_train_epochs. Use epochs." in err
    assert "no setting per_device_train_batch_size. Use batch_size, which" in err
    with pytest.raises(UserError, match=r"(?s)Use data\..*Use lr\."):
        summarize.train(train_file="f", learning_rate=1e-4)


def test_no_far_fetched_flag_is_suggested():
    from transformers import Seq2SeqTrainingArguments

    theirs = {field.name for field in fields(Seq2SeqTrainingArguments)} - set(Config.fields())
    others = {"max_epochs", "min_lr", "top_k", "verbose", "gpus", "decoder", "max_input_length"}
    guessed = {name: refusal(f"train --{name}") for name in theirs | others}
    assert {name: text for name, text in guessed.items() if "Did you mean" in text} == {}


def test_the_answers_name_flags_that_exist_and_agree_with_the_manual():
    ours = set(map(flag, Config.fields()))
    assert {flag(name) for names in RENAMED.values() for name in names.split()} <= ours
    assert set(re.findall("--[a-z-]+", " ".join(EXPLAINED.values()))) <= ours
    manual = (ROOT / "docs/run_summarization.md").read_text("utf-8")
    rows = re.findall(r"^\| (`--.*) \| (.*) \|$", manual, re.MULTILINE)
    assert len(rows) > 20
    for there, here in rows:
        for name in re.findall(r"`--(\w+)`", there):
            assert name in {*RENAMED, *EXPLAINED, *Config.fields()}
            assert name not in RENAMED or f"`{flag(RENAMED[name].split()[0])}`" in here
