"""The optimizer's settings, against a plain loop with torch's and transformers' own parts."""

from functools import partial

import pytest
import torch
import transformers
from transformers.optimization import Adafactor

from summarize.batching.order import Order
from summarize.config.schema import Config, parse
from summarize.runtime.errors import UserError
from summarize.training.schedule import Schedule
from tests.support import read_jsonl, steps


@pytest.mark.parametrize(
    ("decay", "warmup", "expected"),
    [
        ("linear", 2, [0.5, 1, 0.75, 0.5, 0.25]),
        ("linear", 0, [1, 0.8, 0.6, 0.4, 0.2]),
        ("cosine", 0.4, [0.5, 1, 0.8536, 0.5, 0.1464]),
        ("constant", 0.6, [1 / 3, 2 / 3, 1, 1, 1]),
        ("inverse-sqrt", 1, [1, 0.7071, 0.5774, 0.5, 0.4472]),
        ("cosine", 10, [0.1, 0.2, 0.3, 0.4, 0.5]),
    ],
)
def test_schedules(decay, warmup, expected):
    schedule = Schedule(Order(5, 1), 5, 1.0, 5, warmup, decay)
    assert [schedule.lr(step) for step in range(1, 6)] == pytest.approx(expected, abs=1e-4)


def test_a_warm_up_is_steps_or_a_share():
    with pytest.raises(UserError, match="whole number of steps, or a share below 1"):
        parse(Config, {"warmup": 2.5})


@pytest.mark.parametrize(("optimizer", "norm"), [("adafactor", 0.05), ("adamw", 0)])
def test_a_run_updates_and_validates_as_a_plain_loop_does(train, tiny, data, optimizer, norm):
    settings = {"optimizer": optimizer, "max_grad_norm": norm, "weight_decay": 2, "warmup": 2}
    rest = {"epochs": 4, "batch_size": 13, "dropout": 0, "validate_every": 9, "no_test": True}
    run = train("t5", **settings, **rest, schedule="constant", lr=1e-2)

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny["t5"])
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny["t5"]).eval()

    def loss_on(name):
        chq, faq = zip(*(row.values() for row in read_jsonl(data / name)), strict=True)
        batch = tokenizer(chq, text_target=faq, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        return model(**batch).loss

    groups = [
        {"params": [p for p in model.parameters() if p.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 2), (1, 0))
    ]
    adafactor = partial(Adafactor, scale_parameter=False, relative_step=False)
    plain = {"adamw": torch.optim.AdamW, "adafactor": adafactor}[optimizer](groups, lr=1)
    losses = []
    for lr in (5e-3, 1e-2, 1e-2, 1e-2):
        (loss := loss_on("contrast.noperturb")).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), norm or 1e9)
        for group in plain.param_groups:
            group["lr"] = lr
        plain.step()
        plain.zero_grad()
        losses.append(loss.item())
    assert steps(run, "loss") == pytest.approx(losses, rel=1e-4)
    validation = read_jsonl(run / "metrics.jsonl")[-1]
    assert validation["val_loss"] == pytest.approx(loss_on("val.json").item(), rel=1e-4)
