"""Each method against values that are worked out here, slowly, with transformers' own forward."""

import copy
import math
import re
import sys
from pathlib import Path

import pytest
import torch
import transformers

import summarize
from summarize import PairBatches, UserError, load_dataset
from summarize.config.loading import load_config
from summarize.data.corpus.negatives import MadeNegatives
from summarize.data.corpus.splits import Corpus
from summarize.models import families
from summarize.models.tiny import FAMILIES
from summarize.training.objectives.contrastive import Contrastive
from tests.support import ROOT, outcome, read_json, read_jsonl, steps, weights
from tests.training.test_resume import crashed

LAST_ONLY = {"dropout": 0, "validate_every": 100}
METHODS = {
    "qfcl": {
        "recipe": "qfcl",
        "contrast_negatives": 2,
        "contrast_queue": 6,
        "contrast_momentum": 0.5,
    },
    "averaged": {"average_last": 0.7, "label_smoothing": 0.1},
    "lora": {"lora_rank": 2, "average_last": 0.5, "contrast_easy_weight": 1},
}


def load(folder):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def one_batch(model, tokenizer, pairs):
    start = model.config.decoder_start_token_id
    return PairBatches(tokenizer, pairs, len(pairs), decoder_start_token_id=start)[0]


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_label_smoothing_mixes_the_right_token_with_all_tokens(train, tiny, data, family):
    model, tokenizer = load(tiny[family])
    batch = one_batch(model, tokenizer, load_dataset(data)[0])
    real = batch.labels != -100
    logs = model(**batch._asdict()).logits.log_softmax(-1)[real]
    expected = -(0.8 * logs[range(len(logs)), batch.labels[real]] + 0.2 * logs.mean(1)).mean()
    run = train(family, label_smoothing=0.2, batch_size=13, max_tokens=30, **LAST_ONLY)
    assert steps(run, "loss")[0] == pytest.approx(expected.item(), rel=1e-5)


def slow_qfcl(model, key_encoder, tokenizer, pairs, hard, queue):
    """The step's three losses, a pair at a time, and its keys."""

    def direction(states):
        return states[0].mean(0) / states[0].mean(0).norm()

    def key(text):
        with torch.no_grad():
            return direction(key_encoder(**tokenizer(text, return_tensors="pt"))[0])

    def info_nce(query, right, wrong):
        near = [torch.exp(query @ other / 0.07) for other in (right, *wrong)]
        return -torch.log(near[0] / sum(near))

    losses, tokens = dict.fromkeys(["cross_entropy", "easy", "hard"], 0), 0
    for pair, negatives in zip(pairs, hard, strict=True):
        batch = one_batch(model, tokenizer, [pair])
        out = model(**batch._asdict(), output_hidden_states=True)
        losses["cross_entropy"] += out.loss * batch.labels.numel()
        tokens += batch.labels.numel()
        easy = [other for text, other in queue if text != pair.faq]
        for states in (out.encoder_last_hidden_state, out.decoder_hidden_states[-1]):
            query, share = direction(states), 1 / 2 / len(pairs)
            losses["easy"] += share * info_nce(query, key(pair.faq), easy)
            losses["hard"] += 0.5 * share * info_nce(query, key(pair.faq), map(key, negatives))
    losses["cross_entropy"] /= tokens
    return losses, [(pair.faq, key(pair.faq)) for pair in pairs]


@pytest.mark.parametrize(
    ("family", "padded"), [("bart", False), ("bart", True), ("t5", True), ("flan-t5", False)]
)
def test_qfcl_equals_a_slow_loop_over_single_pairs(train, tiny, data, monkeypatch, family, padded):
    if padded:
        for kind in families.FAMILIES:
            monkeypatch.setattr(kind, "blocks", None)
    settings = {"recipe": "qfcl", "contrast_queue": 20, "contrast_momentum": 0.6, "epochs": 4}
    run = train(
        family, **settings | LAST_ONLY, contrast_negatives=999, batch_size=13, max_tokens=60
    )
    stored = Corpus(load_config({"data": data})).split("train")
    hard = [MadeNegatives(stored)[row] for row in range(13)]
    assert sum(map(bool, hard)) > 6

    model, tokenizer = load(tiny[family])
    key_encoder, queue = copy.deepcopy(model.get_encoder()), []
    groups = [{"params": [p], "weight_decay": 0.01 * (p.ndim > 1)} for p in model.parameters()]
    optimizer = torch.optim.AdamW(groups)
    for lr, found in zip(steps(run, "lr"), steps(run, "losses"), strict=True):
        losses, keys = slow_qfcl(model, key_encoder, tokenizer, list(stored), hard, queue)
        assert found == pytest.approx({k: v.item() for k, v in losses.items()}, rel=2e-4, abs=1e-6)
        sum(losses.values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = lr
        optimizer.step()
        optimizer.zero_grad()
        queue = (queue + keys)[-20:]
        for key, live in zip(
            key_encoder.parameters(), model.get_encoder().parameters(), strict=True
        ):
            key.data = 0.6 * key.data + 0.4 * live.data
    assert found["easy"] > 0 < found["hard"]


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_the_momentum_encoder_gets_no_gradient_and_is_not_saved(train, monkeypatch, family):
    after_step, seen = Contrastive.after_step, []

    def look(self):
        keys = list(self.key_encoder.parameters())
        shared = {p.data_ptr() for p in keys} & {p.data_ptr() for p in self.model.parameters()}
        seen.append((any(p.grad is not None or p.requires_grad for p in keys), shared))
        after_step(self)

    monkeypatch.setattr(Contrastive, "after_step", look)
    run = train(family, recipe="qfcl", gradient_checkpointing=True)
    assert seen == [(False, set())] * 8
    assert weights(run).shape == weights(train(family, "plain", max_steps=1)).shape


def test_averaging_saves_the_mean_of_the_last_steps_and_leaves_training_alone(train):
    seen = []

    class Watched(summarize.Objective):
        def counts(self, batch):
            return {"loss": batch.target_tokens}

        def forward(self, batch):
            out = self.outputs(batch)
            return {
                "loss": torch.nn.functional.cross_entropy(out.logits, out.labels, reduction="sum")
            }

        def after_step(self):
            seen.append(torch.nn.utils.parameters_to_vector(self.model.parameters()).detach())

    plain = train("t5", "plain", objective=Watched, lr=1e-2, select_by="loss")
    run = train("t5", average_last=0.5, lr=1e-2, validate_every=1, select_by="loss")
    assert (steps(run, "loss"), read_json(run / "run.json")["best"]["step"]) == (
        steps(plain, "loss"),
        8,
    )
    saved = torch.nn.utils.parameters_to_vector(load(run / "model")[0].parameters())
    assert torch.allclose(saved, torch.stack(seen[4:]).mean(0), atol=1e-6)
    assert not torch.allclose(saved, seen[-1], atol=1e-3)


def test_best_trains_three_times_as_long_and_keeps_its_last_model(train, trained):
    # This training undoes what the model knew, so that validation falls.
    pairs = [(f"drug{n} word1", "word3 word4 word5") for n in range(4)]
    val = load_dataset(trained.with_name("data"))[1]
    settings = {"model": trained, "data": pairs, "val_data": val, "prefix": None, "lr": 3e-3}
    settings |= {"recipe": "best", "epochs": None, "validate_every": 4}
    run = train(**settings)
    scores = [line["rougeL"] for line in read_jsonl(run / "metrics.jsonl") if "loss" not in line]
    assert scores[-1] < max(scores)
    assert read_json(run / "run.json")["best"] == {"step": 3 * 8, "rougeL": scores[-1]}
    said = summarize.Summarizer.load(run)(pair.chq for pair in val)
    assert said == [row["prediction"] for row in read_jsonl(run / "val/predictions.jsonl")]
    crashed(train, 15, out="again", save_every=6, **settings)
    assert outcome(train(out="again", resume=True, **settings)) == outcome(run)


@pytest.mark.parametrize("family", FAMILIES)
def test_lora_moves_only_linear_layers_by_its_rank_and_is_saved_merged(train, tiny, data, family):
    run = train(family, lora_rank=2, lr=1e-2, gradient_checkpointing=True, select_by="loss")
    merged, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        run / "model", output_loading_info=True
    )
    assert not any(report.values())
    before, tokenizer = load(tiny[family])
    linear = {f"{n}.weight" for n, m in before.named_modules() if isinstance(m, torch.nn.Linear)}
    for name, old in before.named_parameters():
        change = merged.get_parameter(name) - old
        if name in linear - {"lm_head.weight"}:
            assert torch.linalg.matrix_rank(change, atol=1e-5) == 2, name
        else:
            assert not change.any(), name
    # The run's validation loss was measured with the adapters apart.
    loss = merged(**one_batch(merged, tokenizer, load_dataset(data)[1])._asdict()).loss
    assert loss.item() == pytest.approx(read_json(run / "run.json")["best"]["val_loss"], rel=1e-5)
    rows = read_jsonl(run / "test/predictions.jsonl")
    assert summarize.Summarizer.load(run)(r["chq"] for r in rows) == [r["prediction"] for r in rows]


def test_lora_says_what_to_install(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(UserError, match="EXTRAS=lora"):
        train(lora_rank=2)


@pytest.mark.parametrize("family", ["bart", "t5"])
@pytest.mark.parametrize("method", METHODS)
def test_each_method_resumes_to_the_same_run(train, family, method):
    settings = METHODS[method] | {"dropout": 0.2, "select_by": "loss", "lr": 1e-2}
    crashed(train, 8, family=family, save_every=3, **settings)
    resumed = summarize.train(out="run", resume=True).path
    assert outcome(resumed) == outcome(train(family, "whole", **settings))


def test_the_manuals_config_of_the_papers_settings_loads():
    manual = (ROOT / "docs/methods.md").read_text(encoding="utf-8")
    Path("paper.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    config = load_config({}, "paper.toml")
    assert (config.methods.contrast_hard_weight, config.methods.contrast_negatives) == (0.5, 64)


def the_manuals_objective():
    manual = (ROOT / "docs/methods.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(import torch.*?)\n\n\nsummarize.train", manual, re.S)[1]
    exec(example, names := {})
    return names["Focal"]


def test_the_manuals_own_objective_gives_its_loss_however_the_step_is_split(train, tiny, data):
    model, tokenizer = load(tiny["bart"])
    batch = one_batch(model, tokenizer, load_dataset(data)[0])
    real = batch.labels != -100
    rows = model(**batch._asdict()).logits.softmax(-1)[real].tolist()
    chances = [row[label] for row, label in zip(rows, batch.labels[real].tolist(), strict=True)]
    expected = sum(-((1 - p) ** 2) * math.log(p) for p in chances) / len(chances)
    run = train(objective=the_manuals_objective(), batch_size=13, max_tokens=1, **LAST_ONLY)
    assert steps(run, "losses")[0] == {"focal": pytest.approx(expected, rel=1e-5)}


class WithHead(summarize.Objective):
    """It has a parameter and a buffer of its own."""

    def __init__(self, model):
        super().__init__(model)
        self.head = torch.nn.Linear(model.config.d_model, 1)
        self.register_buffer("weight", torch.ones(()))

    def counts(self, batch):
        return {"words": batch.target_tokens, "head": len(batch)}

    def forward(self, batch):
        out = self.outputs(batch)
        words = torch.nn.functional.cross_entropy(out.logits, out.labels, reduction="sum")
        return {"words": words, "head": self.weight * self.head(out.encoder_states).square().sum()}

    def after_step(self):
        self.weight.fill_(1 / (1 + self.step))


def test_an_own_objective_resumes_with_its_state_and_must_be_given_again(train):
    crashed(train, 8, objective=WithHead, save_every=3)
    with pytest.raises(
        UserError, match="objective, given in Python, was 'WithHead', and is now not"
    ):
        train(resume=True)
    resumed = train(resume=True, objective=WithHead)
    assert outcome(resumed) == outcome(train(out="whole", objective=WithHead))


def test_a_faulty_objective_is_explained(train):
    class Mean(WithHead):
        def forward(self, batch):
            return super().forward(batch)["words"]

    for settings, message in (
        ({"objective": lambda model: model}, "must make a summarize.Objective"),
        ({"objective": WithHead, "label_smoothing": 0.1}, "replaces label smoothing"),
        ({"objective": Mean}, "must return a dict"),
    ):
        with pytest.raises(UserError, match=message):
            train(**settings)
