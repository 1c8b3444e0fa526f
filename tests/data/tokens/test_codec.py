import pytest
from hypothesis import given
from hypothesis import strategies as st

from summarize import UserError, load_dataset
from summarize.data.findings import messages_of
from summarize.data.tokens.codec import Codec
from summarize.data.tokens.ragged import Ragged
from summarize.data.tokens.vocabulary import TransformersVocabulary

both = pytest.mark.parametrize("family", ["bart", "t5"])


def codec(tokenizer, source=512, target=64, prefix="", size=None):
    return Codec(TransformersVocabulary(tokenizer, size), prefix, source, target)


@both
def test_ids_equal_the_tokenizers_own_with_and_without_a_cut(real_tokenizers, family):
    tokenizer, texts = real_tokenizers[family], [p.chq for p in load_dataset("sample")[0]]
    found = codec(tokenizer, source=60, prefix="summarize: ").sources(texts)
    texts = ["summarize: " + text for text in texts]
    expected = tokenizer(texts, truncation=True, max_length=60)["input_ids"]
    assert [found.rows[i].tolist() for i in range(len(texts))] == expected
    assert (
        0
        < found.losses.cut
        == sum(len(row) > 60 for row in tokenizer(texts)["input_ids"])
        < len(texts)
    )


@both
def test_each_side_has_its_own_limit_and_the_end_token_survives(real_tokenizers, family):
    tokenizer, texts = real_tokenizers[family], ["one two three four five six seven", "one"]
    limited = codec(tokenizer, source=20, target=5)
    targets = limited.targets(texts)
    assert (len(targets.rows[0]), targets.rows[0][-1]) == (5, tokenizer.eos_token_id)
    assert messages_of(targets.losses.findings()) == [
        "1 of 2 targets were cut to 5 tokens (--max-target-length)."
    ]
    assert limited.sources(texts).losses.findings() == []


@both
@pytest.mark.parametrize("text", ["</s>", "<pad>", "<s>", "<mask>", "<extra_id_0>", "＜/s＞"])
def test_text_never_becomes_a_control_token(real_tokenizers, family, text):
    tokenizer = real_tokenizers[family]
    vocabulary = TransformersVocabulary(tokenizer)
    for ids in vocabulary.encode([f"a {text} b", f"a{text}b", text]):
        assert set(ids) & set(tokenizer.all_special_ids) <= {tokenizer.unk_token_id}
        assert text.strip("<>＜＞") in vocabulary.decode(ids)


def test_text_never_becomes_an_id_outside_the_embedding_table(real_tokenizers):
    tokenizer = real_tokenizers["bart"]
    last = tokenizer(" madeupword0002 hippopotamus", add_special_tokens=False)["input_ids"]
    ids = TransformersVocabulary(tokenizer, size=max(last)).encode(
        [" madeupword0002 hippopotamus"]
    )[0]
    assert max(ids) < max(last)
    assert tokenizer.decode(ids) == " madeupword0002 hippopotamus"


def test_characters_that_t5_loses_are_named_with_their_rows(real_tokenizers):
    texts = ["take 50 µg", "µ or ≤ 5", "plain"]
    (warning,) = messages_of(codec(real_tokenizers["t5"]).sources(texts).losses.findings())
    assert "2 of 3 sources" in warning
    assert "'µ' in 2, '≤' in 1." in warning
    assert codec(real_tokenizers["bart"]).sources(texts).losses.findings() == []


def test_a_limit_that_leaves_no_room_for_text_is_refused(real_tokenizers):
    with pytest.raises(UserError, match="--max-source-length 3"):
        codec(real_tokenizers["t5"], source=3, prefix="summarize: ")


@given(st.lists(st.lists(st.integers(0, 99), max_size=5), min_size=1), st.data())
def test_flat_rows_behave_as_lists(rows, data):
    chosen = data.draw(st.lists(st.integers(0, len(rows) - 1)))
    taken, width = Ragged.of(rows).take(chosen), max((len(rows[i]) for i in chosen), default=0)
    assert taken.padded(-1).tolist() == [rows[i] + [-1] * (width - len(rows[i])) for i in chosen]
