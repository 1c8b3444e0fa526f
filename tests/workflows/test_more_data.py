"""Extra data, training on validation, averaged seeds, and self-training."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Config, Inference, Reading
from summarize.evaluation.result import Prediction
from summarize.runtime.errors import UserError
from summarize.training.schedule import Schedule
from summarize.workflows.predict import PredictionRequest
from tests.support import read_json, read_jsonl, steps, weights, write_pairs


def schedule(**given):
    config = Config(epochs=4, batch_size=3, lr=1.0, **given)
    made, by_epoch = Schedule.of(config.learning, config.dataset, 6, 10), {}
    for step in range(1, made.last_step + 1):
        by_epoch.setdefault(made.epoch(step), []).extend(made.rows(step).tolist())
    return made, {epoch: sorted(rows) for epoch, rows in by_epoch.items()}


def test_extra_pairs_come_all_or_in_turn_or_first():
    own = list(range(6))
    assert schedule()[1] == {epoch: list(range(16)) for epoch in (1, 2, 3, 4)}

    _, shared = schedule(extra_share=0.4)
    assert [(rows[:6], len(rows)) for rows in shared.values()] == [(own, 10)] * 4
    times = Counter(row for rows in shared.values() for row in rows[6:])
    assert (sorted(times), set(times.values())) == (list(range(6, 16)), {1, 2})

    made, first = schedule(extra_epochs=2)
    assert first == {0: sorted([*range(6, 16)] * 2), **dict.fromkeys([1, 2, 3, 4], own)}
    assert [made.lr(step) for step in (1, 8, 9, 16)] == [1, 1 / 8, 1, 1 / 8]
    assert [step for step in range(1, 17) if made.validates(step)] == [10, 12, 14, 16]


def test_extra_data_is_audited_and_known_again(train, data, cli):
    leaked = read_jsonl(data / "test.json")[0]
    write_pairs(Path("a.jsonl"), rule_pairs(4, 8))
    Path("b.csv").write_text(f"text,summary\n{leaked['chq']},{leaked['faq']}\n")
    run = train(extra_data=["a.jsonl", Path("b.csv")], epochs=1, keep_leaks=True)
    assert (sum(steps(run, "pairs")), read_json(run / "run.json")["data"]["extra"]["pairs"]) == (
        18,
        5,
    )
    warning = "1 of 7 test sources are extra training sources"
    assert warning in (run / "test/report.md").read_text()
    assert warning in cli("evaluate", "--model", run)[2]
    assert warning in (train(model=run, out="next", max_steps=1) / "test/report.md").read_text()
    with pytest.raises(UserError, match="extra data had 5 pairs, and has 4"):
        train(extra_data="a.jsonl", epochs=1, resume=True)
    with pytest.raises(UserError, match="--extra-share is for --extra-data"):
        train(out="other", extra_share=0.5)
    with pytest.raises(UserError, match=r"--extra-share 0\.999999 is past the limit of 0\.99"):
        train(out="other", extra_data="never-read.jsonl", extra_share=0.999999)


def test_training_on_validation_gives_no_score_that_looks_held_out(train):
    run = train(train_on_val=True, epochs=1)
    assert sum(steps(run, "pairs")) == 13 + 3
    assert all("loss" in line for line in read_jsonl(run / "metrics.jsonl"))
    assert [path.parent.name for path in run.glob("*/scores.json")] == ["test"]
    alone = train(train_on_val=True, epochs=1, no_test=True, out="alone")
    assert torch.equal(weights(alone), weights(run))
    for file in ("report.html", "val/report.md", "model/README.md"):
        assert "3 trained-on pairs" in (alone / file).read_text()
    assert "no held-out score" in (alone / "report.html").read_text()


@pytest.mark.parametrize("family", ["bart", "flan-t5"])
def test_the_mean_of_seeds_is_a_plain_model(train, cli, family):
    seeds = train(family, seeds=[1, 2, 3], max_steps=2, no_test=True)
    assert cli("average", seeds, "--out", "mean/model")[0] == 0
    mean = torch.stack([weights(run) for run in seeds.glob("seed-*")]).mean(0)
    assert torch.allclose(weights(Path("mean")), mean, atol=1e-6)
    assert not torch.allclose(weights(seeds / "seed-1"), mean, atol=1e-5)
    _, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        "mean/model", output_loading_info=True
    )
    assert not report["missing_keys"]
    assert "--overwrite" in cli("average", seeds, "--out", "mean/model")[2]
    assert (
        "belongs to the run"
        in cli("average", seeds, "--out", seeds / "seed-1/model", "--overwrite")[2]
    )


def test_a_mean_knows_its_runs_data(train, cli):
    rows = "".join(f"{pair.chq},{pair.faq}\n" for pair in rule_pairs(60, 0))
    Path("own.csv").write_text("Blurb,Headline\n" + rows)
    fields = {"source_field": "Blurb", "target_field": "Headline"}
    seeds = train(data="own.csv", **fields, seeds=[1, 2], max_steps=1, no_test=True, no_stem=True)
    assert cli("average", seeds, "--out", "mean")[0] == 0

    status, _, err = cli("evaluate", "--model", "mean", "--split", "val", "--out", "val")
    assert (status, "inflated" in err) == (0, False)
    ours, theirs = (read_jsonl(p / "val/predictions.jsonl") for p in (Path(), seeds / "seed-1"))
    assert [row["chq"] for row in ours] == [row["chq"] for row in theirs]
    assert "stem:no" in read_json(Path("val/scores.json"))["signature"]

    status, _, err = cli("evaluate", "--model", "mean", "--data", "own.csv", "--out", "all")
    assert (status, "inflated" in err) == (0, True)
    seeds.rename("moved")
    flags = ["--data", "own.csv", "--source-field", "Blurb", "--target-field", "Headline"]
    status, _, err = cli("evaluate", "--model", "mean", *flags, "--out", "later")
    assert (status, "is not known" in err) == (0, True)


def test_predictions_stand_in_for_an_empty_summary_column_of_extra_data(train):
    rows = "".join(f"{pair.chq},,{pair.faq}\n" for pair in rule_pairs(5, 7))
    Path("own.csv").write_text("chq,faq,prediction\n" + rows)
    assert sum(steps(train(extra_data="own.csv", epochs=1, no_test=True), "pairs")) == 13 + 5
    Path("own.csv").write_text(f"chq,faq,prediction\n{rows}word1,word2,word3\n")
    with pytest.raises(UserError, match="'faq' is blank"):
        train(extra_data="own.csv", out="mixed")


def test_a_blank_summary_is_never_confident_enough():
    request = PredictionRequest("m", *[None] * 5, Reading(), Inference(), min_confidence=-1)
    kept = [request.keeps(Prediction(text, confidence=-0.5)) for text in ("", " ", "a")]
    assert kept == [False, False, True]


def test_runs_that_began_otherwise_are_not_averaged(train, trained, cli):
    assert "another --model" in cli("average", trained, train(max_steps=1), "--out", "x")[2]
    assert "only one run" in cli("average", trained, "--out", "x")[2]


def test_confidence_is_the_models_own_and_chooses_pairs_for_self_training(trained, train, cli):
    Path("in.txt").write_text("".join(f"{pair.chq}\n" for pair in rule_pairs(9, 7)))

    def predicted(model, *flags):
        Path("p.jsonl").unlink(missing_ok=True)
        status, _, err = cli(
            "predict", "--model", model, "--data", "in.txt", "--out", "p.jsonl", *flags
        )
        assert status == 0, err
        return read_jsonl(Path("p.jsonl"))

    rows = predicted(trained, "--confidence", "--beams", 1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained / "model")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(trained / "model")
    for row in rows:
        pair = tokenizer(
            "word1 word2 " + row["chq"], text_target=row["prediction"], return_tensors="pt"
        )
        assert row["confidence"] == pytest.approx(-model(**pair).loss.item(), abs=1e-5)
    figures = [row["confidence"] for row in rows]
    assert cli("export", "--model", trained, "--out", "x")[0] == 0
    exported = predicted("x", "--confidence", "--beams", 1)
    assert [row["confidence"] for row in exported] == pytest.approx(figures, abs=1e-4)

    least = np.sort(figures)[3:5].mean()
    kept = predicted(trained, "--min-confidence", f"{least:.8f}", "--beams", 1)
    assert kept == [row for row in rows if row["confidence"] >= least]
    assert sum(steps(train(extra_data="p.jsonl", epochs=1, no_test=True), "pairs")) == 13 + 5
