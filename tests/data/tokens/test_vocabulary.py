import copy
import json
import shutil
from pathlib import Path

import pytest
import transformers
from tokenizers import AddedToken

from summarize import Summarizer
from summarize.config.schema import Config, Decoding
from summarize.data.findings import messages_of
from summarize.data.tokens import characters
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.vocabulary import StandaloneVocabulary, TransformersVocabulary
from summarize.models.loading import open_model
from summarize.models.tiny import save_tiny
from tests.support import read_json, write_pairs

SPACED = "dose of .5 mg , it is n't 's ? yes !"
ADDED = "one <doc-sep> two<doc-sep><doc-sep>three [PLAIN] four <trim> five <sep-2>"


@pytest.fixture(scope="module")
def extended(real_tokenizers):
    """Tokenizers to which a user has added tokens, in each of the usual ways."""
    found = {family: copy.deepcopy(real_tokenizers[family]) for family in ("bart", "t5")}
    found["byt5"] = transformers.ByT5Tokenizer()
    for tokenizer in found.values():
        tokenizer.add_special_tokens({"extra_special_tokens": ["<doc-sep>"]}, False)
        tokenizer.add_tokens(["[PLAIN]"])
        tokenizer.add_tokens([AddedToken("<trim>", lstrip=True, rstrip=True)], special_tokens=True)
        tokenizer.add_special_tokens({"sep_token": "<sep-2>"})
    return found


def exported(vocabulary):
    facts = json.loads(json.dumps(vocabulary.save(Path("tokenizer.json"))))
    return StandaloneVocabulary(Path("tokenizer.json"), facts)


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_decoding_keeps_the_spacing_also_in_an_export(real_tokenizers, family):
    vocabulary = TransformersVocabulary(real_tokenizers[family])
    (ids,) = vocabulary.encode([SPACED])
    for one in (vocabulary, exported(vocabulary)):
        assert one.decode(ids) == SPACED


@pytest.mark.parametrize("family", ["bart", "t5", "byt5"])
def test_added_tokens_stay_whole_and_control_tokens_stay_text(extended, family):
    tokenizer = extended[family]
    vocabulary = TransformersVocabulary(tokenizer)
    mixed = "a <mask> b </s> c <pad> <extra_id_0> d<doc-sep>"
    for one in [vocabulary, *([exported(vocabulary)] if tokenizer.is_fast else [])]:
        whole, spelt, empty = one.encode([ADDED, mixed, ""])
        assert (whole, empty) == (tokenizer(ADDED, add_special_tokens=False).input_ids, [])
        assert one.decode(one.source_frame.head + whole + one.source_frame.tail).count("<doc") == 3
        assert (
            spelt[:-1] == TransformersVocabulary(tokenizer, spelt_out=True).encode([mixed[:-9]])[0]
        )
        assert spelt[-1] == tokenizer.convert_tokens_to_ids("<doc-sep>")
        assert not {tokenizer.eos_token_id, tokenizer.pad_token_id} & set(spelt)
    assert family == "t5" or vocabulary.decode(spelt) == mixed


@pytest.mark.parametrize(
    "make",
    [
        "T5Tokenizer",
        "MBartTokenizer",
        "MBart50Tokenizer",
        "NllbTokenizer",
        "ByT5Tokenizer",
        "BertTokenizer",
        "GemmaTokenizer",
    ],
)
def test_a_familys_own_tokens_are_not_taken_for_the_users(make):
    assert TransformersVocabulary(getattr(transformers, make)()).added == {}


def test_a_model_keeps_the_treatment_of_added_tokens_that_it_was_trained_with(train, cli):
    pytest.importorskip("ctranslate2")
    pieces = ["<pad>", "</s>", "<unk>", "▁", *sorted(set(SPACED + "<doc-sep>") - {" "})]
    tokenizer = transformers.T5Tokenizer(
        [(piece, -1.0) for piece in pieces], extra_ids=0, clean_up_tokenization_spaces=True
    )
    tokenizer.add_tokens(["<doc-sep>"], special_tokens=True)
    base, token = save_tiny("t5", tokenizer, Path("base").resolve()), len(pieces)
    run = train(model=base, out="run2", max_steps=1, no_test=True)
    first = Path(shutil.copytree(run / "model", "first")) / "summarize.json"
    first.write_text(json.dumps(read_json(first) | {"format_version": 1}))
    for name, is_whole in ((run, True), ("first", False)):
        assert cli("export", "--model", name, "--out", f"export-{is_whole}")[0] == 0
        for model in (name, f"export-{is_whole}"):
            ids = Summarizer.load(model)._predictor.engine.codec.sources(["a <doc-sep> b"]).rows.ids
            assert (token in ids) == is_whole
    assert token in open_model("base").codec(Decoding(), 8).sources(["<doc-sep>"]).rows.ids
    plain = transformers.AutoTokenizer.from_pretrained("run2/model")
    assert plain.decode(plain(SPACED).input_ids, skip_special_tokens=True) == SPACED


def test_an_added_token_that_the_model_lacks_is_spelt_out_with_a_warning(tiny, capsys):
    shutil.copytree(tiny["bart"], "m")
    tokenizer = transformers.AutoTokenizer.from_pretrained("m")
    tokenizer.add_tokens(["<doc-sep>"], special_tokens=True)
    tokenizer.save_pretrained("m")
    ids = open_model("m").codec(Config().decoding, 8).sources(["word1 <doc-sep>"]).rows.ids
    assert ids.max() < len(tokenizer) - 1
    assert "no embedding for <doc-sep>" in capsys.readouterr().err


def test_line_breaks_count_as_lost_only_where_a_summary_loses_them(real_tokenizers):
    def lost(tokenizer, side):
        codec = Codec(TransformersVocabulary(tokenizer), "", 32, 32)
        return messages_of(getattr(codec, side)(["a\nb\nc", "a b", "a\r\nb"]).losses.findings())

    t5, mended = real_tokenizers["t5"], copy.deepcopy(real_tokenizers["t5"])
    mended.add_tokens([AddedToken("\n", normalized=False)])
    assert lost(t5, "targets")[0].startswith("2 of 3 targets hold line breaks")
    assert lost(t5, "sources") == lost(mended, "targets") == []
    assert lost(real_tokenizers["bart"], "targets") == []


def test_inspect_counts_the_summaries_that_lose_line_breaks(cli, real_tokenizers, monkeypatch):
    write_pairs(Path("a.jsonl"), [("one", "Plan:\nrest"), ("two\nlines", "rest")])
    command = ("inspect", "--data", "a.jsonl", "--model", "google-t5/t5-small")
    assert "line breaks (" not in cli(*command)[2]  # Training adds them.
    monkeypatch.setattr(characters, "can_extend", lambda _: False)
    found = json.loads(cli(*command, "--json")[1])
    assert found["splits"]["all"]["target"]["rows_losing_line_breaks"] == 1
    _, out, err = cli(*command)
    assert ("losing line breaks" in out, "1 of 2 targets hold line breaks" in err) == (True, True)
