"""What a decoder-only model has after training: exports, cards, reports, comparisons and sweeps."""

import json
import re
import shlex
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import ModelCard

import summarize
from summarize import Summarizer, UserError, load_dataset
from summarize.batching.loaders import WORDS
from summarize.models.tiny import DECODER_ONLY, save_tiny, word_tokenizer
from tests.support import QUICK, read_json, read_jsonl, succeed, write_data, write_pairs

PROMPT = "word1 word2\n\n{source}\nSummary:"
needs_ctranslate2 = pytest.mark.skipif(not find_spec("ctranslate2"), reason="no CTranslate2")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("pairs"), 300, 6, 12)


@pytest.fixture(scope="module")
def sources(pairs):
    found = [pair.chq for pair in load_dataset(pairs)[2]]
    return [*found, " ".join(found[:4]), "drug1"]


@pytest.fixture(scope="module")
def tuned(tiny, pairs, tmp_path_factory):
    """A run of each family that half knows the rule, with a prompt and a prefix of its own."""
    how = {"epochs": 2, "batch_size": 16, "lr": 1e-2, "validate_every": 99, "guard": False}
    how |= {"data": pairs, "prompt": PROMPT, "prefix": "word3 ", "beams": 3}
    folder = tmp_path_factory.mktemp("tuned")
    return {
        family: summarize.train(**QUICK | how, model=tiny[family], out=folder / family).path
        for family in DECODER_ONLY
    }


def card_function(folder):
    """Run the card's plain transformers code, and return its `summarize`."""
    code = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[-1]
    exec(code.replace("THIS_FOLDER_OR_ITS_HUB_NAME", str(folder)), names := {})
    return names["summarize"]


@needs_ctranslate2
@pytest.mark.parametrize("family", DECODER_ONLY)
def test_an_export_writes_its_runs_summaries(cli, tuned, sources, family):
    status, out, _ = cli("export", "--model", tuned[family], "--out", "x")
    assert (status, "6 of the run's validation sources: 0 of" in out) == (0, True)
    assert cli("export", "--model", tuned[family], "--out", "x", "--overwrite")[0] == 0
    ours, theirs = Summarizer.load("x"), Summarizer.load(tuned[family])
    assert ours(sources) == theirs(sources)
    assert len(set(usual := theirs(sources, beams=1))) > 3
    for change in (
        {"prompt": "{source} drug1 symptom2 drug3", "prefix": ""},
        {"max_target_length": 2},
        {"min_length": 7},
        {"min_length_ratio": 0.7},
        {"min_length": 7, "no_repeat_ngram_size": 1},
        {"max_source_length": 13},
    ):
        assert ours(sources, beams=1, **change) == theirs(sources, beams=1, **change) != usual, (
            change
        )


@needs_ctranslate2
@pytest.mark.parametrize("family", DECODER_ONLY)
def test_an_export_takes_shots_and_gives_confidence(cli, tuned, pairs, sources, family):
    cli("export", "--model", tuned[family], "--out", "x")
    Path("texts.txt").write_text("\n".join(sources))
    shots, found = ["--shots", 2, "--shots-from", pairs], []
    for at, flags in enumerate([["x", *shots], [tuned[family], *shots], ["x"]]):
        how = ["--data", "texts.txt", "--confidence", "--beams", 1, "--out", f"{at}.jsonl"]
        assert cli("predict", *how, "--model", *flags)[0] == 0
        found.append([row["confidence"] for row in read_jsonl(Path(f"{at}.jsonl"))])
    assert found[0] == pytest.approx(found[1], abs=1e-3)
    assert found[0] != pytest.approx(found[2], abs=1e-3)


@needs_ctranslate2
def test_a_prompted_export_stops_at_any_end_token_without_torch(cli, tiny, sources):
    folder = shutil.copytree(tiny["llama"], "model")
    how = {"max_target_length": 12, "guard": False}
    endless = Summarizer.load(folder, **how)(sources)
    word = transformers.AutoTokenizer.from_pretrained(folder).vocab[endless[0].split()[2]]
    transformers.GenerationConfig(eos_token_id=[2, word]).save_pretrained(folder)
    assert cli("export", "--model", folder, "--out", "x")[0] == 0
    wanted = Summarizer.load(folder, **how)(sources)
    assert wanted != endless
    program = f"""
import sys, summarize
assert summarize.Summarizer.load("x", **{how})({sources}) == {wanted}
assert not {{"torch", "transformers"}} & sys.modules.keys()
"""
    succeed([sys.executable, "-c", program])


@needs_ctranslate2
@pytest.mark.parametrize(
    ("kind", "shape", "refusal"),
    [
        ("mistral", {"sliding_window": None}, None),
        ("mistral", {"sliding_window": 6}, "sliding_window"),
        ("qwen2", {}, None),
        ("qwen3", {"head_dim": 16}, None),
        ("llama", {"head_dim": 16}, "head_dim"),
        ("llama", {"attention_bias": True, "mlp_bias": True}, None),
        ("llama", {"hidden_act": "relu"}, "hidden_act"),
        ("llama", {"vocab_size": 300, "tie_word_embeddings": True}, None),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn"),
        ("gpt2", {"vocab_size": 300}, "cannot convert"),
    ],
)
def test_other_shapes_are_exported_rightly_or_refused(cli, tiny, sources, kind, shape, refusal):
    torch.manual_seed(0)
    folder = shutil.copytree(tiny["gpt2" if kind == "gpt2" else "llama"], "model")
    saved = read_json(Path("model/config.json")) | shape
    del saved["model_type"]
    config = transformers.AutoConfig.for_model(kind, **saved)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    status, _, err = cli("export", "--model", folder, "--out", "x")
    if refusal:
        assert (status, refusal in err, Path("x").exists()) == (2, True, False)
        return
    how = {"max_target_length": 8, "guard": False}
    assert Summarizer.load("x", **how)(sources) == Summarizer.load(folder, **how)(sources)


@needs_ctranslate2
def test_an_exports_guard_takes_no_support_from_the_prompt(cli, tmp_path):
    model = save_tiny(
        "gpt2", word_tokenizer("gpt2", [*WORDS, "50", "word1.", "word2."]), tmp_path / "tiny"
    )
    file = write_pairs(tmp_path / "p.jsonl", [("drug1 50 word2", "drug1 word1. 50 word2.")] * 2)
    how = {"max_steps": 25, "lr": 1e-2, "keep_leaks": True, "no_test": True, "beams": 1}
    summarize.train(
        model=model, data=file, val_data=file, prompt="50 {source} Summary:", out="run", **how
    )
    cli("export", "--model", "run", "--out", "x")
    exported, texts = Summarizer.load("x"), ["drug1 50 word2", "drug1 word3 word2"]
    assert exported(texts, guard=False) == ["drug1 word1. 50 word2."] * 2
    assert ["50" in summary for summary in exported(texts)] == [True, False]


@needs_ctranslate2
def test_an_encoder_decoders_export_refuses_a_prompt_and_shots(cli, tiny, pairs):
    cli("export", "--model", tiny["bart"], "--out", "x")
    with pytest.raises(UserError, match="--prompt is for a decoder-only"):
        Summarizer.load("x", prompt=PROMPT)
    with pytest.raises(UserError, match="--shots is for a decoder-only"):
        Summarizer.load("x", shots=1, shots_from=str(pairs))


@pytest.mark.parametrize("family", DECODER_ONLY)
def test_the_cards_code_writes_the_runs_summaries(tuned, family):
    rows, folder = read_jsonl(tuned[family] / "test/predictions.jsonl"), tuned[family] / "model"
    plain, card = card_function(folder), ModelCard.load(folder / "README.md")
    assert [plain(row["chq"]) for row in rows] == [row["prediction"] for row in rows]
    assert (card.data.pipeline_tag, card.data.tags) == ("text-generation", ["summarization"])
    assert not any(word in card.content for word in ("windows", "drug1", str(folder.parent)))


def test_an_averages_card_follows_cuts_bans_and_lengths(cli, train, sources):
    how = {"max_source_length": 18, "min_length_ratio": 0.6, "no_repeat_ngram_size": 1}
    how |= {"repetition_penalty": 1.3, "guard": False, "max_target_length": 12, "max_steps": 1}
    runs = [train("llama", f"run{seed}", seed=seed, **how) for seed in (1, 2)]
    assert cli("average", *runs, "--out", "mean")[0] == 0
    assert list(map(card_function(Path("mean")), sources)) == Summarizer.load("mean")(sources)


def test_a_reports_command_keeps_the_prompts_line_breaks(tuned):
    report = (tuned["llama"] / "test/report.md").read_text()
    words = shlex.split(re.findall("```\n(.*?)\n```", report, re.DOTALL)[0])
    assert words[words.index("--prompt") + 1] == PROMPT


def test_bart_is_compared_with_a_tuned_and_a_prompted_model(cli, tiny, train, tuned, pairs):
    shots = write_pairs(Path("shots.jsonl"), [("word5 zebra", "okapi")])
    flags = ["--shots", 1, "--shots-from", shots, "--max-target-length", 4, "--no-examples"]
    status, _, err = cli(
        "evaluate", "--model", tiny["llama"], "--data", pairs, *flags, "--out", "e"
    )
    assert status == 0, err
    record = read_json(Path("e/evaluation.json"))
    assert "--shots-from shots.jsonl" in record["command"]
    assert "<|user|>" in record["decoding"]["prompt_template"]
    bart = train(data=pairs, max_steps=1)
    status, out, _ = cli("compare", bart, tuned["llama"], "e", "--no-examples", "--out", "c")
    settings = read_json(Path("c/comparison.json"))["settings"]
    assert (status, settings["prompt"][:2], settings["shots"]) == (
        0,
        [None, PROMPT],
        [None, None, 1],
    )
    for text in (out, *(file.read_text() for file in Path().glob("[ec]/report.*"))):
        assert not any(word in text for word in ("prompt_template", "zebra", "okapi"))


def test_the_model_before_tuning_gets_the_same_prompt(cli, tiny, tuned, pairs):
    how = ["--data", pairs, "--max-target-length", 4, "--shots", 1]
    assert (
        cli("evaluate", "--model", tuned["gpt2"], *how, "--score-pretrained", "--out", "a")[0] == 0
    )
    how += ["--prompt", PROMPT, "--prefix", "word3 ", "--beams", 3, "--no-guard"]
    assert cli("evaluate", "--model", tiny["gpt2"], *how, "--out", "b")[0] == 0
    before = read_json(Path("a/evaluation.json"))["baselines"]["pretrained"]["scores"]
    after, alone = (read_json(Path(name, "scores.json")) for name in "ab")
    assert before["rouge1"] == alone["rouge1"] != after["rouge1"]


def test_a_sweep_varies_the_prompt_or_the_kind_of_model(cli, tiny, data):
    models = f"model = ['{tiny['llama']}', '{tiny['bart']}']\n"
    prompts = 'prompt = ["word1\\n{source}", "word1 {source}"]\n'
    how = ["--config", "grid.toml", "--data", data, "--max-steps", 1, "--max-target-length", 8]
    Path("grid.toml").write_text(models + prompts)
    status, _, err = cli("sweep", *how, "--out", "both")
    assert (status, "Trial 3" in err, Path("both").exists()) == (2, True, False)
    Path("grid.toml").write_text(prompts)
    status, out, err = cli("sweep", *how, "--model", tiny["gpt2"], "--out", "prompts")
    assert (status, '"word1\\n{source}"' in out, '"word1 {source}"' in out) == (0, True, True)
    Path("grid.toml").write_text(models)
    assert cli("sweep", *how, "--out", "models")[0] == 0


def test_inspect_counts_the_prompt(cli, tiny, data):
    def longest(prompt):
        flags = ["--data", data, "--model", tiny["gpt2"], "--prompt", prompt, "--json"]
        return json.loads(cli("inspect", *flags)[1])["splits"]["train"]["source"]["tokens"]["max"]

    assert longest("word1 word2 {source}") == longest("{source}") + 2


def test_shots_come_from_one_place(cli):
    status, _, err = cli("predict", "--model", "m", "--shots-from", "a", "--shots-from", "b")
    assert (status, "--shots-from is given more than once" in err) == (2, True)
