import re
from dataclasses import fields
from pathlib import Path

import pytest

import summarize
from summarize import UserError
from summarize.cli.parser import parse_arguments
from summarize.config.schema import Config, flag
from summarize.runtime.trainer_flags import EXPLAINED, RENAMED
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
