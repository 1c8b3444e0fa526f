import shutil
from importlib.util import find_spec

import pytest
import transformers

import summarize
from summarize import Summarizer, UserError
from summarize.models.tiny import FAMILIES, save_tiny
from tests.support import read_json, read_jsonl, write_pairs

EIGHT = [
    ("my knee hurts when i run", "Why does running hurt the knee?"),
    ("is aspirin ok with warfarin", "Can aspirin be taken with warfarin?"),
    ("rash after the pool!!", "Chlorine rash?"),
    ("son has flu. help", "How is flu treated in children?"),
    ("cant sleep at all", "What helps insomnia?"),
    ("need a gout doctor", "Who treats gout?"),
    ("ears ring and ring", "Is it bad, is it bad, is it bad?"),
    ("old insulin still good", "Does insulin expire?"),
]


def plain_transformers(folder, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    prefix = read_json(folder / "summarize.json")["prefix"]
    outputs = (model.generate(**tokenizer(prefix + text, return_tensors="pt"))[0] for text in texts)
    return [tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in outputs]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_that_memorised_8_pairs_returns_them_here_and_in_plain_transformers(
    real_tokenizers, tmp_path, cli, family
):
    model = save_tiny(family, real_tokenizers[family], tmp_path / "tiny", layers=1)
    # Settings like bart-large-cnn's, which must not reach the fine-tuned model.
    leaky = transformers.GenerationConfig.from_pretrained(model)
    leaky.update(
        num_beams=4,
        min_length=56,
        max_length=142,
        length_penalty=2.0,
        no_repeat_ngram_size=3,
        repetition_penalty=9.0,
    )
    leaky.save_pretrained(model)
    file = write_pairs(tmp_path / "eight.jsonl", EIGHT)
    settings = {"max_steps": 60, "validate_every": 60, "lr": 3e-2, "dropout": 0, "device": "cpu"}
    settings["keep_leaks"] = True
    run = summarize.train(model=model, data=file, val_data=file, no_test=True, **settings)
    sources, targets = map(list, zip(*EIGHT, strict=True))
    assert Summarizer.load(run)(sources) == targets
    assert plain_transformers(run.path / "model", sources) == targets
    if find_spec("ctranslate2"):
        assert cli("export", "--model", run.path, "--out", "x")[0] == 0
        assert Summarizer.load("x")(sources) == targets
        assert Summarizer.load("x", beams=1)(sources) == targets
    assert read_json(run.path / "model/summarize.json")["prefix"] == (
        "" if family == "bart" else "summarize: "
    )


def test_a_runs_predictions_are_those_of_plain_transformers_and_of_any_batching(trained):
    rows = read_jsonl(trained / "test/predictions.jsonl")
    sources, expected = [row["chq"] for row in rows], [row["prediction"] for row in rows]
    assert len(set(expected)) > 3
    assert plain_transformers(trained / "model", sources) == expected
    assert Summarizer.load(trained, max_tokens=1)(sources) == expected
    assert Summarizer.load(trained)(["", sources[0], " \n"]) == ["", expected[0], ""]
    assert Summarizer.load(trained)([]) == []


def test_a_published_models_own_settings_are_kept_unless_replaced(tiny, capsys):
    shutil.copytree(tiny["bart"], "m")
    saved = transformers.GenerationConfig.from_pretrained("m")
    saved.update(min_length=30, max_length=31, suppress_tokens=[0, 1, 3], forced_eos_token_id=None)
    saved.save_pretrained("m")
    assert len(Summarizer.load("m")(["word1"])[0].split()) >= 29
    assert "1 of 1 summaries reached the length limit" in capsys.readouterr().err
    assert len(Summarizer.load("m", min_length=0, max_target_length=5)(["word1"])[0].split()) <= 5


def test_with_no_saved_length_a_summary_may_pass_20_tokens(tiny):
    assert (
        len(
            Summarizer.load(tiny["bart"], min_length=60, no_repeat_ngram_size=2)(["word1"])[
                0
            ].split()
        )
        > 40
    )


def test_a_bare_string_and_an_unknown_setting_are_refused(trained):
    with pytest.raises(TypeError, match="list"):
        Summarizer.load(trained)("text")
    with pytest.raises(UserError, match="Did you mean beams"):
        Summarizer.load(trained, beam=2)
