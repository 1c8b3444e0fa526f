import pytest
import torch
import transformers

from summarize.runtime.errors import UserError
from summarize.training.trainer import Trainer
from tests.support import weights


@pytest.mark.parametrize("family", ["bart", "flan-t5"])
def test_a_loaded_model_trains_as_its_folder_does_and_is_left_alone(train, tiny, family):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny[family])
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny[family])
    before = [weight.clone() for weight in model.parameters()]
    given = (
        {"model": (model, tokenizer)}
        if family == "bart"
        else {"model": model, "tokenizer": tokenizer}
    )
    short = {"max_steps": 2, "no_test": True}
    assert torch.equal(weights(train(**given, **short)), weights(train(family, "named", **short)))
    assert all(map(torch.equal, before, model.parameters()))


def test_only_the_same_loaded_model_resumes_its_run(train, tiny, monkeypatch):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny["bart"])
    with pytest.raises(TypeError, match="needs its transformers tokenizer"):
        train(model=model)
    given = {"tokenizer": transformers.AutoTokenizer.from_pretrained(tiny["bart"]), "resume": True}
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(model=model, **given, max_steps=1)
    with pytest.raises(UserError, match="was given a loaded model in Python"):
        train(model=None, resume=True)
    assert (train(model=model, **given) / "test/scores.json").exists()
    with torch.no_grad():
        model.lm_head.weight.add_(1)
    with pytest.raises(UserError, match=r"differs in model\.safetensors"):
        train(model=model, **given)
