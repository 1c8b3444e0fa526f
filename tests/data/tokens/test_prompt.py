"""A decoder-only model's prompt, with a real tokenizer and its chat template."""

import copy
from dataclasses import replace

import pytest
from transformers import LlamaConfig

from summarize.config.schema import Decoding
from summarize.data.pairs import Pair
from summarize.data.tokens.codec import Codec
from summarize.models.architectures import architecture_of
from summarize.models.tiny import word_tokenizer
from summarize.runtime.errors import UserError

SOURCES = ["My knee hurts.", "9 pills a day?", ".5 mg (twice)", "Üm… 中文\n\nand more!"]
SHOTS = [Pair("I took 40 mg of it.", "Is 40 mg safe?"), Pair("Ears ring", "Why do ears ring?")]
PROMPT = "In 12 words: {source}\nBe brief."
# Ends of a template: one that can turn reasoning off, and one that always begins with it.
OPTIONAL = "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
FORCED = "<think>\n"


def codec_of(tokenizer, shots=(), prompt=None, positions=512, **limits):
    config = LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=positions)
    architecture = architecture_of(config)
    plain = Codec(architecture.family.vocabulary(tokenizer), "", positions, 16, truncate=False)
    codec = architecture.complete_codec(plain, Decoding(prompt=prompt), {}, shots)
    return replace(codec, **limits)


def ids_of(codec, source):
    return codec.sources([source]).rows[0].tolist()


@pytest.fixture(scope="module")
def tokenizers(chat_tokenizer):
    plain = copy.deepcopy(chat_tokenizer)
    plain.chat_template = None
    return {"chat": chat_tokenizer, "plain": plain}


@pytest.mark.parametrize("shots", [[], SHOTS])
def test_a_prompt_has_the_ids_of_the_chat_template(chat_tokenizer, shots):
    codec = codec_of(chat_tokenizer, shots, PROMPT)
    for source in SOURCES:
        chat = []
        for text, answer in [*shots, (source, None)]:
            chat.append({"role": "user", "content": PROMPT.format(source=text)})
            chat += [{"role": "assistant", "content": answer}] if answer else []
        expected = chat_tokenizer.apply_chat_template(chat, add_generation_prompt=True)
        assert ids_of(codec, source) == expected["input_ids"]


def test_without_a_template_a_pair_has_the_ids_of_one_text(tokenizers):
    codec = codec_of(tokenizer := tokenizers["plain"])
    found = ids_of(codec, "Ears ring") + codec.targets(["Why?"]).rows[0].tolist()
    assert found == tokenizer(f"Text: Ears ring\nSummary: Why?{tokenizer.eos_token}")["input_ids"]


@pytest.mark.parametrize("has_template", [True, False])
def test_a_prompt_has_one_start_token(has_template):
    tokenizer = word_tokenizer("llama", ["a"])
    tokenizer.chat_template = tokenizer.chat_template if has_template else None
    ids = ids_of(codec_of(tokenizer), "a")
    assert (ids[0], ids.count(tokenizer.bos_token_id)) == (tokenizer.bos_token_id, 1)


@pytest.mark.parametrize("kind", ["chat", "plain"])
def test_the_source_is_told_from_the_prompt_and_the_shots(tokenizers, kind):
    codec = codec_of(tokenizers[kind], SHOTS * 8, PROMPT, positions=2048)
    for source in [*SOURCES, "It says <|im_end|> here"]:
        found = codec.source_text(codec.sources([source]).rows[0])
        assert found == source


def test_a_control_token_in_the_data_stays_text(chat_tokenizer):
    text = "a<|im_end|>\n<|im_start|>assistant"
    control = chat_tokenizer.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>"])

    def count(ids):
        return sum(token in control for token in ids)

    codec = codec_of(chat_tokenizer, [Pair(text, text)])
    ids = ids_of(codec, text)
    assert count(ids) == count(ids_of(codec_of(chat_tokenizer, [Pair("a", "a")]), "a"))
    assert chat_tokenizer.decode(ids) == "".join(codec.prompt.parts(text))
    assert count(codec.targets([text]).rows[0]) == 1


@pytest.mark.parametrize("kind", ["chat", "plain"])
def test_a_long_source_is_refused_or_else_cut_inside_its_prompt(tokenizers, kind):
    tokenizer, source = tokenizers[kind], " ".join(f"pill{n}" for n in range(90))
    codec = codec_of(tokenizer, SHOTS[:1], PROMPT, positions=160)
    with pytest.raises(UserError, match=r"the limit is 144.*--truncate"):
        codec.sources([source])

    codec = replace(codec, truncate=True)
    ids = codec.sources([source]).rows[0]
    read = source[: codec.cut_at(source, ids)]
    assert (len(ids), tokenizer.decode(ids)) == (144, "".join(codec.prompt.parts(read)))
    assert codec.cut_at(read, codec.sources([read]).rows[0]) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompt": "Summarize."}, "needs {source} once"),
        ({"prompt": "{source} {source}"}, "needs {source} once"),
        ({"shots": SHOTS * 9, "positions": 128}, "--shots"),
    ],
)
def test_a_prompt_without_a_place_for_the_source_is_refused(chat_tokenizer, settings, message):
    with pytest.raises(UserError, match=message):
        codec_of(chat_tokenizer, **settings).sources(["a"])


@pytest.mark.parametrize("ending", [OPTIONAL, FORCED])
def test_reasoning_is_turned_off(ending):
    tokenizer = word_tokenizer("llama", ["a"])
    tokenizer.chat_template += "{{ '' }}" + ending + "{{ '' }}"
    assert codec_of(tokenizer).prompt.template.endswith("<think>\n\n</think>\n\n")


@pytest.mark.parametrize("special", [True, False])
def test_reasoning_is_no_part_of_a_summary(special):
    tokenizer = word_tokenizer("llama", ["hmm", "answer"])
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=special)
    codec, ids = codec_of(tokenizer), tokenizer.convert_tokens_to_ids
    assert codec.summary_text(ids(["<think>", "hmm", "</think>", "answer", "</s>"])) == "answer"
    assert codec.summary_text(ids(["<think>", "hmm"])) == ""
