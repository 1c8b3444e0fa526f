"""Decoder-only models, from training to their summaries, against plain transformers."""

import copy
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import summarize
from summarize import Summarizer
from summarize.batching.batch import Batch
from summarize.batching.loaders import WORDS, rule_pairs
from summarize.config.schema import Inference
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.shots import choose_shots
from summarize.decoding.summarizer import open_engine, search_all
from summarize.models.architectures import architecture_of
from summarize.models.fast.prefix import SharedPrefix
from summarize.models.fast.steps import PromptSteps
from summarize.models.memory import recompute_activations
from summarize.models.tiny import DECODER_ONLY, save_tiny, tiny_model, word_tokenizer
from summarize.runtime.errors import UserError
from summarize.runtime.processes import Processes
from summarize.training.objectives.cross_entropy import CrossEntropy
from summarize.training.step import TrainingStep
from tests.support import QUICK, finish, outcome, read_json, read_jsonl, write_pairs

CPU = torch.device("cpu")
PAIRS = rule_pairs(6, 3)
SOURCES, SUMMARIES = (list(side) for side in zip(*PAIRS, strict=True))
TEXTS = [pair.chq for pair in rule_pairs(7, 5)]
PROMPT = "word0 word1 {source} word2"
BY_HEART = QUICK | {
    "data": PAIRS,
    "val_data": PAIRS,
    "keep_leaks": True,
    "no_test": True,
    "epochs": 40,
    "batch_size": 6,
    "lr": 1e-2,
    "dropout": 0,
    "validate_every": 999,
}


@pytest.fixture(scope="module")
def tuned(tiny, tmp_path_factory):
    """A run of each family that knows `PAIRS` by heart. GPT-2 pads with its end token."""
    folder = tmp_path_factory.mktemp("tuned")
    settings = BY_HEART | {"prompt": PROMPT}
    return {
        f: summarize.train(**settings, model=tiny[f], out=folder / f).path for f in DECODER_ONLY
    }


def engine_of(model, shots=(), **settings):
    return open_engine(str(model), Inference.of(device="cpu", **settings), Processes(), 1, shots)


def plain_ids(folder, sources, shots=(), prompt=PROMPT, **options):
    """What plain transformers writes for each source alone, with its own chat template."""
    model = AutoModelForCausalLM.from_pretrained(folder)
    tokenizer, found = AutoTokenizer.from_pretrained(folder), []
    for source in sources:
        turns = [text for a, b in shots for text in (prompt.format(source=a), b)]
        turns.append(prompt.format(source=source))
        if tokenizer.chat_template:
            chat = [
                {"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)
            ]
            inputs = tokenizer.apply_chat_template(
                chat, add_generation_prompt=True, return_tensors="pt"
            )
        else:
            text = " ".join(turn + "</s>" * (n % 2) for n, turn in enumerate(turns))
            inputs = tokenizer(text, return_tensors="pt")
        found.append(model.generate(**inputs, **options)[0, inputs.input_ids.shape[1] :].tolist())
    return found


def assert_knows_the_pairs(run, prompt=PROMPT):
    tokenizer = AutoTokenizer.from_pretrained(run / "model")
    written = map(tokenizer.decode, plain_ids(run / "model", SOURCES, prompt=prompt))
    assert list(written) == [f"{summary} </s>" for summary in SUMMARIES]
    assert [row["prediction"] for row in read_jsonl(run / "val/predictions.jsonl")] == SUMMARIES


def predictions(folder):
    return [row["prediction"] for row in read_jsonl(Path(folder) / "predictions.jsonl")]


@pytest.mark.parametrize("family", DECODER_ONLY)
def test_a_model_learns_pairs_by_heart_stops_and_opens_in_transformers(tuned, family):
    assert_knows_the_pairs(tuned[family])
    assert Summarizer.load(tuned[family])(SOURCES) == SUMMARIES


@pytest.mark.parametrize(
    ("family", "precision"), [("llama", "fp32"), ("llama", "bf16"), ("gpt2", "bf16")]
)
def test_adapters_learn_on_a_frozen_base(tiny, family, precision):
    seen = set()

    class Watched(CrossEntropy):
        def forward(self, batch):
            seen.update((p.requires_grad, p.dtype, self._padded) for p in self.parameters())
            return super().forward(batch)

    settings = {"lora_rank": 8, "precision": precision, "gradient_checkpointing": True}
    settings |= {"epochs": 60, "prompt": PROMPT}
    base = AutoModelForCausalLM.from_pretrained(shutil.copytree(tiny[family], "base"))
    last_norm = base.model.norm if family == "llama" else base.transformer.ln_f
    last_norm.weight.data *= 5  # Or the frozen output layer could never be sure of a token.
    base.save_pretrained("base")
    run = summarize.train(**BY_HEART | settings, model="base", out="run", objective=Watched).path
    frozen, padded = torch.bfloat16 if precision == "bf16" else torch.float32, family == "gpt2"
    assert seen == {(True, torch.float32, padded), (False, frozen, padded)}
    assert {one.dtype for one in load_file(run / "model/model.safetensors").values()} == {frozen}
    assert_knows_the_pairs(run)
    engine = engine_of(run, precision=precision)
    assert (engine.model.dtype, engine.blocks is None) == (frozen, padded)
    assert Summarizer.load(run, precision=precision)(SOURCES) == SUMMARIES


@pytest.mark.parametrize(("ends", "expected"), [([2], "</s>"), ([2, 53], "<|end|>")])
def test_a_summary_ends_with_a_token_that_the_model_has_learnt(ends, expected):
    """A base model may have its chat model's template, and not list that template's end token."""
    tokenizer = word_tokenizer("llama", WORDS)
    tokenizer.add_tokens(["<|end|>"], special_tokens=True)
    tokenizer.chat_template = tokenizer.chat_template.replace("</s>", "<|end|>")
    engine = engine_of(save_tiny("llama", tokenizer, Path("m"), eos_token_id=ends))
    assert tokenizer.decode(engine.codec.targets(["drug1"]).rows[0]) == f"drug1 {expected}"
    assert set(engine.model.generation_config.eos_token_id) == {2, 53}


@pytest.mark.parametrize("family", DECODER_ONLY)
def test_a_resumed_run_ends_as_one_that_never_stopped(train, family, monkeypatch):
    settings = {"validate_every": 3, "dropout": 0.1, "prompt": PROMPT, "no_repeat_ngram_size": 2}
    expected, step = outcome(train(family, "whole", **settings)), TrainingStep.__call__
    with monkeypatch.context() as patch:
        patch.setattr(TrainingStep, "__call__", lambda s, n: step(s, n) if n < 5 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(family, **settings)
    assert outcome(summarize.train(out="run", resume=True).path) == expected


def plain_loss(model, batch):
    sides = [(batch.sources[at].tolist(), batch.targets[at].tolist()) for at in range(len(batch))]

    def padded(row, filler):
        return pad_sequence([torch.tensor(row(a, b)) for a, b in sides], True, filler)

    return model(
        input_ids=padded(lambda a, b: a + b, batch.pad_id),
        attention_mask=padded(lambda a, b: [1] * len(a + b), 0),
        labels=padded(lambda a, b: [-100] * len(a) + b, -100),
    ).loss


def random_batch(shared, lengths=(9, 1, 14, 4)):
    draw = np.random.RandomState(0)
    sources = [[*range(5, 5 + shared), *draw.randint(4, 46, count)] for count in lengths]
    targets = [[*draw.randint(4, 46, count), 2] for count in (3, 6, 0, 1)[: len(lengths)]]
    return Batch(Ragged.of(sources), Ragged.of(targets), 2, 2)


def assert_same_gradient(model, reference, logits, batch):
    loss = cross_entropy(logits, torch.tensor(batch.targets.ids).long())
    expected = plain_loss(reference, batch)
    (loss + expected).backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    found, wanted = (
        torch.cat([p.grad.flatten() for p in one.parameters() if p.grad is not None])
        for one in (model, reference)
    )
    assert (found - wanted).norm() < 1e-4 * wanted.norm()


@pytest.mark.parametrize("way", ["row by row", "all at once", "recomputed"])
@pytest.mark.parametrize(
    ("shared", "lengths"), [(6, (9, 1, 14, 4)), (0, (9, 1, 14, 4)), (6, (5,)), (6, (0, 0))]
)
def test_the_packed_pass_has_the_plain_gradient(way, shared, lengths, monkeypatch):
    model = tiny_model("llama", word_tokenizer("llama", WORDS))
    reference, batch, read = copy.deepcopy(model), random_batch(shared, lengths), []
    if way == "all at once":
        monkeypatch.setattr(SharedPrefix, "_row_by_row", SharedPrefix._all_at_once)
    if way == "recomputed":
        recompute_activations(model)
    architecture = architecture_of(model.config)
    model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.extend(ids[0]))
    logits = architecture.packed_logits(architecture.family.blocks(model), batch, CPU)
    assert_same_gradient(model, reference, logits, batch)
    once = min(shared, batch.sources.lengths.min() - 1)
    assert len(read) == (batch.tokens - 1).sum() - once * (len(batch) - 1)


@pytest.mark.parametrize("family", DECODER_ONLY)
def test_the_padded_pass_projects_the_summary_alone_and_has_the_plain_gradient(family):
    model = tiny_model(family, word_tokenizer(family, WORDS)).eval()
    reference, batch, projected = copy.deepcopy(model), random_batch(6), []
    model.lm_head.register_forward_hook(lambda _, __, logits: projected.append(logits.shape[:2]))
    logits = architecture_of(model.config).padded_logits(model, batch, CPU)
    assert projected == [(1, batch.target_tokens)]
    assert_same_gradient(model, reference, logits, batch)


@pytest.mark.parametrize("family", DECODER_ONLY)
@pytest.mark.parametrize(
    ("ours", "theirs", "shots"),
    [
        ({"beams": 1}, {"num_beams": 1}, 0),
        ({"beams": 4, "length_penalty": 2}, {"num_beams": 4, "length_penalty": 2.0}, 0),
        ({"beams": 3, "max_tokens": 25}, {"num_beams": 3}, 2),
        ({"beams": 1, "min_length": 7}, {"num_beams": 1, "min_new_tokens": 6}, 1),
        ({"beams": 2, "min_length": 7}, {"num_beams": 2, "min_new_tokens": 6}, 0),
    ],
)
def test_a_batch_gets_what_generate_writes_for_each_source(tuned, family, ours, theirs, shots):
    engine = engine_of(tuned[family], PAIRS[:shots], guard=False, **ours)
    assert (engine.blocks is not None) == (family == "llama")
    expected = plain_ids(tuned[family] / "model", TEXTS, PAIRS[:shots], **theirs)
    assert search_all(engine, engine.codec.sources(TEXTS).rows) == expected


def test_a_long_search_forgets_dead_entries_and_finds_the_same(tiny, monkeypatch):
    asked = {"beams": 4, "min_length": 51, "max_target_length": 60, "max_tokens": 40}
    engine = engine_of(tiny["llama"], guard=False, prompt=PROMPT, **asked)
    assert engine.blocks is not None
    held, passes, advance, read = [], [], PromptSteps.advance, PromptSteps._read

    def watched(self, tokens, parents):
        held.append(self._history.mask.shape[3])
        return advance(self, tokens, parents)

    monkeypatch.setattr(PromptSteps, "advance", watched)
    monkeypatch.setattr(PromptSteps, "_read", lambda *given: passes.append(1) or read(*given))
    with torch.no_grad():
        found = [beams[0][1] for beams in engine.beams(engine.codec.sources(TEXTS[:5]).rows)]
    options = {"num_beams": 4, "min_new_tokens": 50, "max_new_tokens": 60}
    assert found == plain_ids(tiny["llama"], TEXTS[:5], **options)
    assert min(np.diff(held)) < 0
    assert len(passes) > 1


@pytest.mark.parametrize("beams", [1, 3])
def test_generate_is_guarded_and_penalized_as_our_search_is(tiny, beams):
    asked = {"repetition_penalty": 1.3, "min_length_ratio": 0.5, "max_target_length": 20}
    engine = engine_of(tiny["llama"], PAIRS[:1], beams=beams, no_repeat_ngram_size=2, **asked)
    (slow := replace(engine)).blocks = None
    sources = engine.codec.sources(TEXTS).rows
    assert engine.blocks is not None
    assert search_all(engine, sources) == search_all(slow, sources)


@pytest.mark.parametrize("family", DECODER_ONLY)
@pytest.mark.parametrize("rule", [{"no_repeat_ngram_size": 1}, {"repetition_penalty": 9}])
def test_rules_on_repeats_let_a_summary_copy_its_source(tuned, family, rule):
    assert Summarizer.load(tuned[family], guard=False, beams=1, **rule)(SOURCES) == SUMMARIES


def test_saved_rules_on_repeats_are_kept_from_plain_transformers(train, cli):
    asked = {"no_repeat_ngram_size": 1, "repetition_penalty": 1.5, "min_length": 3, "guard": False}
    runs = [train("llama", f"run{seed}", seed=seed, **asked) for seed in (1, 2)]
    assert cli("average", *runs, "--out", "mean")[0] == 0
    for folder in (runs[0] / "model", Path("mean")):
        saved = read_json(folder / "generation_config.json")
        assert not {"no_repeat_ngram_size", "repetition_penalty", "max_length"} & saved.keys()
        assert (saved["min_new_tokens"], saved["max_new_tokens"]) == (2, 8)
        assert (asked | {"max_target_length": 8}).items() <= engine_of(folder).settings.items()
    status, _, err = cli("average", runs[0], train("llama", prompt=PROMPT), "--out", "other")
    assert (status, "another --prompt" in err) == (2, True)


def test_a_models_settings_for_chatting_are_not_used(tiny):
    shutil.copytree(tiny["llama"], "m")
    chatty = {"do_sample": True, "temperature": 5.0, "repetition_penalty": 3.0, "max_length": 4}
    Path("m/generation_config.json").write_text(json.dumps(chatty))
    found, expected = (Summarizer.load(m, max_target_length=9)(TEXTS) for m in ("m", tiny["llama"]))
    assert found == expected


def test_a_tuned_model_keeps_the_template_that_it_learnt(tuned):
    shutil.copytree(tuned["llama"] / "model", "m")
    Path("m/chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    template = f"<s><|user|> {PROMPT}</s><|assistant|> "
    assert engine_of("m").settings["prompt_template"] == template
    assert Summarizer.load("m")(SOURCES) == SUMMARIES


def test_numbers_in_the_prompt_and_the_shots_support_no_claim():
    model = save_tiny("llama", word_tokenizer("llama", [*WORDS, "40", "can."]), Path("m"))
    pairs = [(f"drug{n} 40", "cause can. 40 can.") for n in range(1, 6)]
    settings = BY_HEART | {"data": pairs, "val_data": pairs, "prompt": "40 {source} 40"}
    run = summarize.train(**settings, model=model, out="run").path
    shots = {"shots": 1, "shots_from": write_pairs(Path("shots.jsonl"), pairs[:1])}
    for more in ({}, shots):
        assert "40" in Summarizer.load(run, guard=False, **more)(["drug2 word2"])[0]
        without, having = Summarizer.load(run, **more)(["drug2 word2", "drug1 40"])
        assert (without, having) == ("cause can.", "cause can. 40 can.")


def test_shots_come_from_the_training_split_alone(tiny, data, cli, train):
    training = set(rule_pairs(13, 0))
    assert set(choose_shots("m", Inference.of(shots=13), str(data))) == training
    assert set(choose_shots(str(train("llama")), Inference.of(shots=13))) == training
    command = ["evaluate", "--model", tiny["llama"], "--max-target-length", 6, "--shots"]
    for more, message in [
        ([14, "--data", data], "only 13 training pairs"),
        ([1, "--data", data / "test.json"], "--shots-from"),
        ([1, "--data", data, "--split", "train"], "would see its answer"),
    ]:
        status, _, err = cli(*command, *more, "--out", "refused")
        assert (status, message in err) == (2, True), err


def test_a_file_of_examples_is_used_whole():
    file = write_pairs(Path("examples.jsonl"), PAIRS[:2])
    assert set(choose_shots("m", Inference.of(shots=2, shots_from=str(file)))) == set(PAIRS[:2])


def test_predict_reads_examples_by_the_users_own_fields_or_by_the_usual_ones(tiny, cli):
    Path("own.csv").write_text("Said,Gist\n" + "".join(f"{a},{b}\n" for a, b in PAIRS[:2]))
    Path("new.csv").write_text("Said\nword1 word2\n")
    write_pairs(Path("usual.jsonl"), PAIRS[:2])
    command = ["predict", "--model", tiny["llama"], "--max-target-length", 6, "--data", "new.csv"]
    command += ["--source-field", "Said"]
    own = cli(*command, "--shots", 2, "--shots-from", "own.csv", "--target-field", "Gist")
    usual = cli(*command, "--shots", 2, "--shots-from", "usual.jsonl")
    assert own[:2] == usual[:2] == (0, own[1])
    assert "usual.jsonl, line 2" in usual[2]
    assert "--target-field" in cli(*command, "--shots", 2, "--shots-from", "own.csv")[2]
    assert "only for --shots" in cli(*command, "--target-field", "Gist")[2]


def test_evaluate_scores_what_a_prompted_model_writes(tiny, data, cli):
    command = ["evaluate", "--model", tiny["llama"], "--data", data, "--out", "e", "--no-guard"]
    assert cli(*command, "--prompt", PROMPT, "--shots", 2, "--max-target-length", 6)[0] == 0
    shots = choose_shots("m", Inference.of(shots=2), str(data))
    ids = plain_ids(tiny["llama"], [pair.chq for pair in rule_pairs(7, 2)], shots, max_new_tokens=6)
    tokenizer = AutoTokenizer.from_pretrained(tiny["llama"])
    assert predictions("e") == tokenizer.batch_decode(ids, skip_special_tokens=True)
    recorded = "".join(path.read_text() for path in Path("e").glob("*.json"))
    assert f"<s><|user|> {PROMPT}" in recorded


def test_a_pair_that_is_too_long_is_refused_or_else_loses_the_end_of_its_source(cli):
    model = save_tiny("gpt2", word_tokenizer("gpt2", WORDS), Path("m"), max_position_embeddings=32)
    pairs = [(f"{source} {'word9 ' * 30}".strip(), summary) for source, summary in PAIRS]
    settings = BY_HEART | {"data": pairs, "val_data": pairs, "model": model, "out": "run"}
    with pytest.raises(UserError, match=r"the limit is 24.*--truncate"):
        summarize.train(**settings)
    rows = read_jsonl(summarize.train(**settings, truncate=True).path / "val/predictions.jsonl")
    assert [row["prediction"] for row in rows] == SUMMARIES
    read = [len(" ".join(source.split()[:22])) for source, _ in pairs]
    assert [row["source_cut_at"] for row in rows] == read


@pytest.mark.parametrize(
    ("family", "settings", "message"),
    [
        ("bart", {"prompt": PROMPT}, "--prompt is for a decoder-only model"),
        ("llama", {"shots": 1}, "--shots is for prompting"),
        ("llama", {"source_window": 8}, "reads no windows"),
        ("llama", {"recipe": "qfcl"}, "needs a model with an encoder"),
    ],
)
def test_settings_for_the_other_kind_of_model_are_refused(train, family, settings, message):
    with pytest.raises(UserError, match=message):
        train(family, **settings)


def test_the_server_takes_a_tuned_model(tuned):
    from tests.server.test_app import HEADERS, answer, send, serving

    process, port = serving(tuned["llama"])
    try:
        status, found = answer(send(port, {"inputs": SOURCES}, HEADERS))
        assert (status, [one["summary_text"] for one in found]) == (200, SUMMARIES)
        # Of the 40 tokens that this server reads, the prompt has 7.
        _, (found,) = answer(send(port, {"inputs": "word1 " * 600}))
        assert found["source_cut_at"] == len(" ".join(["word1"] * 33))
    finally:
        process.terminate()
        finish(process)


SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = SIZES | {"num_key_value_heads": 2, "intermediate_size": 64, "head_dim": 8}
SHAPES = {
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "mistral": GROUPED | {"sliding_window": 4},
    "mixtral": GROUPED | {"num_local_experts": 4},
    "gemma2": GROUPED | {"sliding_window": 4, "final_logit_softcapping": 1.0},
    "gemma3_text": GROUPED | {"sliding_window": 4},
    "phi3": GROUPED,
    "gpt_neox": SIZES | {"intermediate_size": 64},
    "opt": SIZES | {"ffn_dim": 64, "word_embed_proj_dim": 16},
    "bloom": SIZES,
    "falcon": SIZES,
    "mpt": SIZES,
    "gptj": SIZES | {"rotary_dim": 4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


@pytest.mark.parametrize("kind", SHAPES)
def test_another_shape_trains_and_writes_the_same_alone_and_in_a_batch(kind, train):
    tokenizer = word_tokenizer("llama", WORDS)
    tokens = {"vocab_size": len(tokenizer), "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    config = AutoConfig.for_model(kind, **SHAPES[kind], **tokens, initializer_range=0.2)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config).eval()
    reference, batch = copy.deepcopy(model), random_batch(6)
    logits = architecture_of(config).padded_logits(model, batch, CPU)
    assert_same_gradient(model, reference, logits, batch)

    settings = {"max_steps": 2, "no_test": True, "prompt": PROMPT, "guard": False}
    run = train(model=model, tokenizer=tokenizer, **settings)
    engine = engine_of(run)
    assert (engine.blocks is not None) == kind.startswith("qwen")
    found = search_all(engine, engine.codec.sources(TEXTS[:4]).rows)
    assert found == plain_ids(run / "model", TEXTS[:4])
    settings |= {"lora_rank": 2, "precision": "bf16", "gradient_checkpointing": True}
    adapted = train(model=run / "model", out="adapted", **settings)
    before, after = (load_file(one / "model/model.safetensors") for one in (run, adapted))
    assert before.keys() == after.keys()
    assert any(not before[name].bfloat16().float().equal(after[name].float()) for name in before)
