"""Training on `chosen` and `rejected`, against a slow DPO and against TRL's."""

import copy
import json
import math
from pathlib import Path

import pytest
import torch
import transformers

import summarize
from summarize import Summarizer, UserError, load_dataset
from summarize.batching.loaders import rule_pairs
from summarize.config.schema import Config
from summarize.data.corpus.splits import Corpus
from tests.support import QUICK, outcome, read_json, steps
from tests.training.test_resume import crashed

PAIRS = rule_pairs(6, 3)
SOURCES, RIGHT = (list(side) for side in zip(*PAIRS, strict=True))
WRONG = [text.replace("drug", "word") + " word9" * (at % 2) for at, text in enumerate(RIGHT)]
ROWS = [
    {"prompt": source, "chosen": right, "rejected": wrong}
    for source, right, wrong in zip(SOURCES, RIGHT, WRONG, strict=True)
]
PROMPT = "word0 {source} word1"
WHOLE = QUICK | {"val_data": PAIRS, "keep_leaks": True, "no_test": True, "batch_size": 6}
WHOLE |= {"validate_every": 999}


def jsonl(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def load(folder):
    is_seq2seq = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    return kind.from_pretrained(folder).eval(), transformers.AutoTokenizer.from_pretrained(folder)


def log_probability(model, tokenizer, source, summary):
    if model.config.is_encoder_decoder:
        batch = tokenizer(source, text_target=summary, return_tensors="pt")
        return -model(**batch).loss * batch.labels.numel()
    chat = [{"role": "user", "content": PROMPT.format(source=source)}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    written = [*tokenizer(summary, add_special_tokens=False).input_ids, tokenizer.eos_token_id]
    ids, labels = torch.tensor([prompt + written]), torch.tensor([[-100] * len(prompt) + written])
    return -model(ids, labels=labels).loss * len(written)


def prompt_for(family):
    return {"prompt": PROMPT} if family in ("llama", "gpt2") else {}


@pytest.mark.parametrize("family", ["bart", "t5", "llama"])
def test_the_loss_of_each_step_is_that_of_dpo_with_a_second_model(tiny, family):
    settings = WHOLE | {"epochs": 4, "preference_beta": 0.3, "max_tokens": 60} | prompt_for(family)
    run = summarize.train(**settings, data=ROWS, model=tiny[family], out="run").path
    model, tokenizer = load(tiny[family])
    reference = copy.deepcopy(model).requires_grad_(False)

    def lead(model, row):
        both = (row["chosen"], row["rejected"])
        chosen, rejected = (log_probability(model, tokenizer, row["prompt"], t) for t in both)
        return chosen - rejected

    groups = [{"params": [p], "weight_decay": 0.01 * (p.ndim > 1)} for p in model.parameters()]
    optimizer = torch.optim.AdamW(groups)
    for lr, found in zip(steps(run, "lr"), steps(run, "losses"), strict=True):
        gains = torch.stack([lead(model, row) - lead(reference, row) for row in ROWS])
        loss = torch.log1p(torch.exp(-0.3 * gains)).mean()
        tokens = sum(len(text.split()) + 1 + (family == "bart") for text in RIGHT)
        usual = -sum(log_probability(model, tokenizer, *pair) for pair in PAIRS) / tokens
        expected = {"preference": loss.item(), "cross_entropy": usual.item()}
        assert found == pytest.approx(expected, rel=2e-4)
        (loss + usual).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = lr
        optimizer.step()
        optimizer.zero_grad()
    assert steps(run, "losses")[0]["preference"] == pytest.approx(math.log(2), rel=1e-5)
    assert steps(run, "losses")[-1]["preference"] < 0.68
    before, after = (
        read_json(Path(folder, "config.json")) for folder in (tiny[family], "run/model")
    )
    assert {k: v for k, v in before.items() if "drop" in k}.items() <= after.items()


def test_the_loss_is_that_of_trl(tiny, monkeypatch):
    trl = pytest.importorskip("trl")
    from datasets import Dataset

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    settings = WHOLE | {"data": ROWS, "model": tiny["llama"], "prompt": PROMPT, "lr": 1e-2}
    settings |= {"schedule": "constant", "warmup": 0}
    one, two = (summarize.train(**settings | {"epochs": n}, out=f"run{n}").path for n in (1, 2))
    chats = [
        {"prompt": [{"role": "user", "content": PROMPT.format(source=row["prompt"])}]}
        | {side: [{"role": "assistant", "content": row[side]}] for side in ("chosen", "rejected")}
        for row in ROWS
    ]
    model, (reference, tokenizer) = load(one / "model")[0], load(tiny["llama"])
    options = trl.DPOConfig("trl", per_device_eval_batch_size=6, use_cpu=True, bf16=False)
    options.loss_type, options.loss_weights = ["sigmoid", "sft"], [1.0, 1.0]
    pairs = Dataset.from_list(chats)
    trainer = trl.DPOTrainer(
        model,
        reference,
        options,
        train_dataset=pairs,
        eval_dataset=pairs,
        processing_class=tokenizer,
    )
    assert steps(two, "loss")[1] == pytest.approx(trainer.evaluate()["eval_loss"], rel=1e-4)
    assert steps(two, "losses")[1]["preference"] < 0.69


@pytest.mark.parametrize("family", ["bart", "gpt2"])
def test_a_model_that_learnt_wrong_summaries_is_turned_round(tiny, family):
    settings = WHOLE | prompt_for(family)
    taught = {"data": list(zip(SOURCES, WRONG, strict=True)), "epochs": 60, "dropout": 0}
    first = summarize.train(**settings | taught | {"lr": 1e-2}, model=tiny[family], out="first")
    assert Summarizer.load(first.path, guard=False)(SOURCES) == WRONG
    second = summarize.train(**settings | {"epochs": 60}, data=ROWS, model=first.path, out="second")
    assert Summarizer.load(second.path, guard=False)(SOURCES) == RIGHT


def test_a_resumed_run_keeps_the_first_model_as_its_reference(train):
    settings = {"data": jsonl("ranked.jsonl", ROWS), "val_data": jsonl("val.jsonl", ROWS)}
    settings |= {"keep_leaks": True, "epochs": 3}
    crashed(train, 5, save_every=3, **settings)
    jsonl("ranked.jsonl", [*ROWS[:-1], ROWS[-1] | {"rejected": "word5"}])
    with pytest.raises(UserError, match="the rejected data has other texts"):
        summarize.train(out="run", resume=True)
    jsonl("ranked.jsonl", ROWS)
    resumed = summarize.train(out="run", resume=True).path
    assert outcome(resumed) == outcome(train(out="whole", **settings))


def test_preferences_mix_with_ordinary_pairs_and_not_with_contrasts(train):
    run = train(extra_data=jsonl("ranked.jsonl", ROWS), batch_size=2, epochs=1, dropout=0)
    losses = steps(run, "losses")
    assert all(step["cross_entropy"] > 1 for step in losses)
    assert {step["preference"] > 0.5 for step in losses} == {False, True}
    with pytest.raises(UserError, match=r"has preferences.*--target-field"):
        train(out="other", extra_data="ranked.jsonl", recipe="qfcl")


def turns(**said):
    return [{"role": role, "content": text} for role, text in said.items()]


@pytest.mark.parametrize(
    "row",
    [
        {"text": "It stalls.", "prompt": "Be brief.", "Chosen": "Stalls", "Rejected": "Works"},
        {"prompt": "It stalls.", "chosen": " Stalls", "rejected": " Works"},
        {"text": "It stalls.", "summary": "Other", "chosen": "Stalls", "rejected": "Works"},
        {
            "prompt": turns(system="Be brief.", user="It stalls."),
            "chosen": turns(assistant="Stalls"),
            "rejected": turns(assistant="Works"),
        },
        {
            "chosen": turns(user="It stalls.", assistant="Stalls"),
            "rejected": turns(user="It stalls.", assistant="Works"),
        },
    ],
)
def test_preferences_are_read_in_each_of_their_usual_forms(row):
    val = jsonl("val.jsonl", [{"text": "a", "summary": "b"}])
    splits = Corpus(Config(data=jsonl("a.jsonl", [row]), val_data=val)).load()
    assert (list(splits.train), splits.rejected) == ([("It stalls.", "Stalls")], ["Works"])


def test_preferences_survive_prepare_and_a_named_summary_ignores_them(cli):
    rows = [f"Note {at}.,Good {at},Bad {at}\n" for at in range(30)]
    Path("a.csv").write_text("Exported today\nprompt,chosen,rejected\n" + "".join(rows))
    assert cli("prepare", "a.csv", "--out", "split")[0] == 0
    whole, prepared = (Corpus(Config(data=data)).load() for data in ("a.csv", "split"))
    assert whole.hashes == prepared.hashes
    assert whole.rejected == [text.replace("Good", "Bad") for text in whole.train.targets()]
    named = Config(data="a.csv", source_field="prompt", target_field="chosen")
    assert not any(Corpus(named).load().rejected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rejected": RIGHT[0]}, "'chosen' and 'rejected' are the same"),
        ({"rejected": " "}, "'rejected' is blank"),
        ({"chosen": True}, "'chosen' is true or false"),
        ({"prompt": [*turns(user="a", assistant="b"), *turns(user="c")]}, "has earlier turns"),
    ],
)
def test_a_row_that_prefers_nothing_is_named(change, cause):
    with pytest.raises(UserError, match=f"a.jsonl, line 7: .*{cause}"):
        load_dataset(jsonl("a.jsonl", [*ROWS, ROWS[0] | change]))
