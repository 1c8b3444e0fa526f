import base64
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, normalizers

from summarize import load_dataset
from summarize.data.tokens.characters import (
    USUAL_SIGNS,
    can_extend,
    characters_of,
    extended,
    lost,
    without_rules,
)
from summarize.models.tiny import word_tokenizer

ODD = "\n\r\t\xa0\u200b\u2028\x85ñµ²½ﬁ…中文😀"


def keeping(backend, text):
    return extended(backend, lost(backend, characters_of([text, USUAL_SIGNS])))


def ids(backend, text):
    backend.encode_special_tokens = True
    return backend.encode(text, add_special_tokens=False).ids


def read(backend, text):
    return backend.decode(ids(backend, text), skip_special_tokens=False)


@pytest.fixture(scope="module")
def t5(real_tokenizers):
    return Tokenizer.from_str(real_tokenizers["t5"].backend_tokenizer.to_str())


@pytest.fixture(scope="module")
def odd(t5):
    return keeping(t5, ODD)


@given(st.lists(st.sampled_from([*ODD, *USUAL_SIGNS, " ", "10", "mg", "</s>", "<unk>"])))
def test_any_mix_of_the_characters_comes_back_exactly(odd, parts):
    text = "".join(parts).strip()
    while "  " in text:
        text = text.replace("  ", " ")
    assert read(odd, text) == text


def test_spaces_beside_a_line_break_stay_and_other_runs_become_one(odd):
    assert read(odd, " a  b  \n \n   - c\r\n\r\nd ") == "a b  \n \n   - c\r\n\r\nd"


def test_other_text_keeps_its_ids_and_so_do_the_words_after_a_line_break(t5, odd):
    texts = [text for pair in load_dataset("sample")[0] for text in pair if not lost(t5, text)]
    assert len(texts) > 50
    assert [ids(odd, text) for text in texts] == [ids(t5, text) for text in texts]
    lines = ids(odd, "Doctor: Any pain?\nPatient: None.")
    lines.remove(odd.token_to_id("\n"))
    assert lines == ids(t5, "Doctor: Any pain? Patient: None.")


def test_a_control_token_in_a_text_is_spelt(odd):
    text = "a</s> <pad> <unk><extra_id_0>"
    assert read(odd, text) == text
    assert set(ids(odd, text)).isdisjoint(odd.get_added_tokens_decoder())


def test_a_character_that_no_training_pair_had_keeps_its_meaning_or_is_unknown(t5):
    plain, lines = keeping(t5, ""), keeping(t5, "\n")
    assert read(t5, "10⁹ ⑤0") == "109 50"
    assert read(plain, "10⁹ <½ µg/m² ⑤0 ⅞") == "10⁹ <½ µg/m² <unk>0 <unk>"
    assert read(plain, "ﬁve\xa0\uff4d\uff47\r\n\x85daily") == "five mg daily"
    assert read(lines, "a\r\nb\tc") == "a\nb c"


def test_a_combining_accent_comes_back_joined_to_its_letter(t5):
    text = unicodedata.normalize("NFD", "mañana")
    assert read(keeping(t5, text), text) == "mañana"


def test_a_tokenizer_is_extended_again_and_keeps_its_ids_and_its_users_tokens(t5):
    own = Tokenizer.from_str(t5.to_str())
    own.add_tokens(["<doc>"])
    first = keeping(own, "\nñ")
    second, text = keeping(first, "\t中"), "ñ\n  a\tb中"
    assert own.get_vocab().items() < first.get_vocab().items() < second.get_vocab().items()
    assert read(second, text) == text
    assert own.token_to_id("<doc>") in ids(second, "a <doc> b")
    assert read(second, "a <doc> b") == "a <doc> b"
    assert lost(second, text + USUAL_SIGNS) == ""


def test_only_the_named_rules_leave_the_normalizer(t5):
    table = base64.b64decode(json.loads(t5.to_str())["normalizer"]["precompiled_charsmap"])
    old, new = (normalizers.Precompiled(t) for t in (table, without_rules(table, "µ\nﬁq中")))
    every = map(chr, (*range(1, 0xD800), *range(0xE000, 0x10000)))
    assert [c for c in every if old.normalize_str(c) != new.normalize_str(c)] == [*"\nµﬁ"]


def test_other_kinds_of_tokenizer_are_left_alone(t5, real_tokenizers):
    lowering = Tokenizer.from_str(t5.to_str())
    lowering.normalizer = normalizers.Lowercase()
    others = (t.backend_tokenizer for t in (real_tokenizers["bart"], word_tokenizer("t5", ["a"])))
    assert [can_extend(one) for one in (t5, lowering, *others)] == [True, False, False, False]
