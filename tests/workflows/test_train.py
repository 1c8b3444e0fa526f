import json
import re
import shutil
import tomllib
from pathlib import Path
from statistics import fmean

import pytest
import torch
import transformers
from rouge_score.rouge_scorer import RougeScorer

import summarize
from summarize import PairBatches, UserError, load_dataset
from summarize.config.schema import Config
from summarize.evaluation.words import sentences
from tests.support import QUICK, read_json, read_jsonl, steps, weights, write_pairs

METRICS = ("rouge1", "rouge2", "rougeL", "rougeLsum")


def test_the_run_folder_holds_what_the_manual_says_and_no_pickle(trained):
    files = {str(path.relative_to(trained)) for path in trained.rglob("*") if path.is_file()} - {
        ".lock"
    }
    evaluation = ("scores.json", "predictions.jsonl", "report.md", "evaluation.json", "report.tex")
    evaluation += ("scores.csv", "by-length.csv", "lengths.csv", "checks.csv")
    model = (
        "README.md",
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "summarize.json",
        "tokenizer.json",
        "tokenizer_config.json",
    )
    assert files == {
        *("config.toml", "run.json", "metrics.jsonl", "report.html"),
        *(f"{split}/{name}" for split in ("val", "test") for name in evaluation),
        *(f"model/{name}" for name in model),
    }
    record = read_json(trained / "run.json")
    assert (record["format_version"], record["state"], record["processes"]) == (1, "finished", 1)
    assert [split["pairs"] for split in record["data"].values()] == [400, 8, 20]
    assert steps(trained, "step") == list(range(1, 76))
    assert [
        line["step"] for line in read_jsonl(trained / "metrics.jsonl") if "loss" not in line
    ] == [25, 50, 75]
    assert set(read_json(trained / "test/evaluation.json")["baselines"]) == {"lead", "constant"}


def test_scores_equal_rouge_score_run_on_the_predictions_file(trained):
    rows, scores = (
        read_jsonl(trained / "test/predictions.jsonl"),
        read_json(trained / "test/scores.json"),
    )
    assert [(row["chq"], row["faq"]) for row in rows] == load_dataset(trained.parent / "data")[2]
    scorer = RougeScorer(list(METRICS), use_stemmer=True)
    direct = [
        scorer.score(*("\n".join(sentences(row[k])) for k in ("faq", "prediction"))) for row in rows
    ]
    for metric in METRICS:
        for index, part in enumerate(("precision", "recall", "f1")):
            assert scores[metric][part] == pytest.approx(
                100 * fmean(d[metric][index] for d in direct)
            )
        assert [row[metric] for row in rows] == [100 * d[metric].fmeasure for d in direct]


def test_references_are_scored_uncut(train, data):
    run = train(max_target_length=3)
    assert [row["faq"] for row in read_jsonl(run / "test/predictions.jsonl")] == [
        p.faq for p in load_dataset(data)[2]
    ]
    assert "train targets were cut to 3 tokens" in (run / "test/report.md").read_text()


def test_the_saved_config_is_resolved_and_repeats_the_run(tiny, data):
    first = summarize.train(model=tiny["bart"], data=data, max_steps=3, device="cpu").path
    saved = tomllib.loads((first / "config.toml").read_text())
    unset = {
        "val_data",
        "test_data",
        "max_train_samples",
        "max_test_samples",
        "dropout",
        "validate_every",
        "out",
        "overwrite",
        "resume",
        "seeds",
        "save_every",
        "split_by",
        "encoding",
        "data_config",
    }
    unset |= {"group_by", "cut_references", "track", "id_field", "target_list", "source_template"}
    unset |= {"source_language", "target_language", "bertscore_model", "faithfulness_model"}
    unset |= {"source_window", "warmup", "min_length_ratio", "repetition_penalty"}
    unset |= {"temperature", "top_p", "bertscore_layer", "prompt", "shots", "verify"}
    unset |= {"extra_data", "extra_share", "extra_epochs", "folds", "fold"}
    assert set(Config.fields()) - set(saved) == unset
    assert (saved["max_source_length"], saved["max_target_length"]) == (512, 32)
    second = summarize.train(config=first / "config.toml").path
    assert second != first
    assert Path("runs/latest").resolve() == second.resolve()
    assert torch.equal(weights(first), weights(second))


def test_the_best_model_is_the_one_saved_and_tested(train, early_best):
    run = train(**early_best)
    losses = [line["val_loss"] for line in read_jsonl(run / "metrics.jsonl") if "loss" not in line]
    assert read_json(run / "run.json")["best"]["step"] == 1 + losses.index(min(losses)) < 8
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(run / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(run / "model")
    pairs = read_jsonl(Path(early_best["val_data"]))
    (batch,) = PairBatches(tokenizer, pairs, 9, decoder_start_token_id=2)
    assert model(**batch._asdict()).loss.item() == pytest.approx(min(losses), rel=1e-5)
    for split in ("val", "test"):
        rows = read_jsonl(run / split / "predictions.jsonl")
        assert summarize.Summarizer.load(run)(row["chq"] for row in rows) == [
            row["prediction"] for row in rows
        ]


def test_training_goes_on_from_a_runs_best_model_and_prefix(train, trained):
    run = train(model=trained, prefix=None, lr=1e-12, max_steps=1)
    assert torch.allclose(weights(run), weights(trained))
    assert read_json(run / "model/summarize.json")["prefix"] == "word1 word2 "


def test_no_test_needs_no_readable_test_split(tiny, data):
    shutil.copytree(data, "d")
    Path("d/test.json").write_text("not json")
    run = summarize.train(**QUICK, model=tiny["bart"], data="d", no_test=True)
    assert list(run.scores) == ["val"]


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(train):
    run = train(max_steps=1)
    (run / "checkpoints").mkdir()
    mine = [run / name / "notes.txt" for name in (".", "model", "val", "checkpoints")]
    for path in mine:
        path.write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        train()
    with pytest.raises(UserError, match="would delete"):
        train(model=run, overwrite=True)
    with pytest.raises(UserError, match="positions"):
        train(overwrite=True, source_window=9999)
    assert steps(run, "step") == [1]
    train(overwrite=True, no_test=True, max_steps=2)
    assert (steps(run, "step"), (run / "test").exists()) == ([1, 2], False)
    assert [path.read_text() for path in mine] == ["mine"] * 4
    assert len(summarize.Summarizer.load(run)(["word1"])) == 1


def test_a_folder_that_is_not_a_run_loses_nothing(train, tmp_path):
    write_pairs(tmp_path / "run/test/mine.jsonl", [])
    with pytest.raises(UserError, match="is not a run"):
        train(overwrite=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"beams": 1, "length_penalty": 2}, "needs a beam search"),
        ({"min_length": 9}, "above --max-target-length"),
        ({"precision": "fp16"}, "fp16 needs a CUDA GPU"),
    ],
)
def test_settings_are_checked_before_anything_is_written(train, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        train(**settings)
    assert not (tmp_path / "run").exists()


def test_greedy_search_saves(train):
    assert read_json(train(beams=1, max_steps=1) / "model/generation_config.json")["num_beams"] == 1


def test_a_run_from_a_later_release_is_refused(trained):
    shutil.copytree(trained, "later")
    Path("later/run.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="Upgrade summarize"):
        summarize.Summarizer.load("later")


def test_evaluate_has_the_runs_constant_although_a_leaked_pair_would_do_better(train, cli):
    pairs = [(f"word{n} word{n + 1} word{n + 2}", f"drug{n % 3}") for n in range(8)]
    val = [("word20 word21", "drug7 drug8"), ("word22 word23", "drug7 drug8")]
    write_pairs(Path("mine/train.jsonl"), [*pairs, val[0]])
    write_pairs(Path("mine/val.jsonl"), val)
    write_pairs(Path("mine/test.jsonl"), [("word24 word25", "drug1")])
    run = train(data="mine", max_steps=1)
    assert cli("evaluate", "--model", run, "--data", "mine", "--out", "again")[0] == 0
    own, again = (read_json(folder / "evaluation.json") for folder in (run / "test", Path("again")))
    assert again["baselines"]["constant"] == own["baselines"]["constant"]


@pytest.mark.parametrize("by", [None, "topic"])
def test_inspect_finds_the_near_copies_that_train_will_find_in_a_lone_file(train, cli, tiny, by):
    def source(n):
        return " ".join(f"word{(n % 15 + at * (1 + n % 15 // 5)) % 29}" for at in range(18))

    rows = [f"{source(n)} drug{n // 15},drug{n % 7},t{n % 15}" for n in range(60)]
    Path("lone.csv").write_text("\n".join(["text,summary,topic", *rows]))
    asked = ["--data", "lone.csv", "--model", tiny["bart"], *(["--split-by", by] if by else [])]
    status, out, _ = cli("inspect", *asked, "--json")
    run = train(data="lone.csv", split_by=by, max_steps=1)
    ours, its = (
        [re.sub("Compare.*", "", one) for one in found["warnings"] if "near copies" in one]
        for found in (json.loads(out), read_json(run / "run.json"))
    )
    assert (status, ours) == (0, its)
    assert ours or by
