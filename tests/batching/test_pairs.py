import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from summarize import Pair, PairBatches
from summarize.batching.batch import Batch
from summarize.batching.plan import plan_step
from summarize.data.tokens.ragged import Ragged
from summarize.models.tiny import FAMILIES, tiny_model, word_tokenizer

WORDS = [f"w{i}" for i in range(60)]
TOKENIZER = word_tokenizer("t5", WORDS)


def pairs(count):
    return [
        Pair(" ".join([f"w{i}"] * (1 + i % 5)), " ".join(WORDS[: 1 + i % 3])) for i in range(count)
    ]


def batches(count, size, **options):
    return PairBatches(TOKENIZER, pairs(count), size, decoder_start_token_id=1, **options)


def rows(loader):
    return [row - 4 for batch in loader for row in batch[0][:, 0].tolist()]


@given(st.integers(0, 60), st.integers(1, 70), st.booleans(), st.booleans())
@example(1, 4, False, False)
@example(10, 4, True, False)
def test_each_row_comes_once_an_epoch_and_the_length_is_what_is_yielded(count, size, shuffle, drop):
    loader = batches(count, size, shuffle=shuffle, drop_last=drop)
    expected = [size] * (count // size) + ([count % size] if count % size and not drop else [])
    for _ in range(2):
        epoch = list(loader)
        assert [len(batch[0]) for batch in epoch] == expected
        assert len(loader) == len(epoch)
        assert len(set(rows(epoch))) == sum(expected)
        assert shuffle or rows(epoch) == list(range(sum(expected)))


@pytest.mark.parametrize("family", FAMILIES)
def test_decoder_inputs_equal_the_models_own(real_tokenizers, family):
    tokenizer = real_tokenizers[family]
    model = tiny_model(family, tokenizer, width=8, layers=1)
    start = model.config.decoder_start_token_id

    @given(st.integers(1, 20), st.integers(1, 9))
    def check(count, size):
        loader = PairBatches(tokenizer, pairs(count), size, decoder_start_token_id=start)
        for index, (ids, inputs, mask, decoder_mask, labels) in enumerate(loader):
            sources, targets = zip(*pairs(count)[index * size :][:size], strict=True)
            source, target = (
                tokenizer(list(t), padding=True, return_tensors="pt") for t in (sources, targets)
            )
            assert torch.equal(inputs, model.prepare_decoder_input_ids_from_labels(labels))
            assert torch.equal(ids, source.input_ids)
            assert torch.equal(mask, source.attention_mask)
            assert torch.equal(decoder_mask, target.attention_mask)
            assert torch.equal(labels, target.input_ids.masked_fill(decoder_mask == 0, -100))
            assert {t.dtype for t in (ids, inputs, mask, decoder_mask, labels)} == {torch.long}

    check()


def test_the_end_token_is_a_label_even_where_it_is_also_the_padding():
    tokenizer = word_tokenizer("t5", WORDS)
    tokenizer.pad_token = tokenizer.eos_token
    (batch,) = PairBatches(tokenizer, pairs(2), 2, decoder_start_token_id=1)
    assert batch.labels.tolist() == [[4, 2, -100], [4, 5, 2]]
    assert batch.attention_mask.tolist() == [[1, 1, 0], [1, 1, 1]]


def test_every_iteration_starts_at_the_beginning():
    loader = batches(10, 4)
    abandoned = iter(loader)
    next(abandoned)
    assert rows(loader) == list(range(10))
    assert rows(abandoned) == list(range(4, 10))


def test_shuffling_is_seeded_changes_each_epoch_and_leaves_the_callers_list():
    mine = pairs(30)
    loader = PairBatches(TOKENIZER, mine, 4, decoder_start_token_id=1, shuffle=True, seed=3)
    first, second = rows(loader), rows(loader)
    assert second != first == rows(batches(30, 4, shuffle=True, seed=3))
    assert first != rows(batches(30, 4, shuffle=True, seed=4))
    loader.set_epoch(1)
    assert (rows(loader), mine) == (second, pairs(30))


def test_pairs_are_tokenized_once_and_cuts_are_reported(monkeypatch, capsys):
    loader = batches(5, 2, max_source_length=4)
    assert "2 of 5 sources were cut to 4 tokens" in capsys.readouterr().err
    monkeypatch.setattr(type(TOKENIZER), "__call__", None)
    assert rows(loader) == list(range(5))


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 9)), min_size=1, max_size=20),
    st.integers(1, 120),
    st.integers(1, 5),
)
def test_a_plan_covers_each_pair_once_in_equally_many_bounded_passes(lengths, max_tokens, count):
    sides = (Ragged.of([[i] * pair[side] for i, pair in enumerate(lengths)]) for side in (0, 1))
    step = Batch(*sides, 0, 0)
    plans = [plan_step(step, max_tokens, rank, count) for rank in range(count)]
    assert len({len(plan) for plan in plans}) == 1
    real = [batch for plan in plans for batch, weight in plan if weight]
    assert sorted(b.sources[i][0] for b in real for i in range(len(b))) == list(range(len(lengths)))
    for batch in real:
        assert (
            len(batch) == 1 or batch.sources.mask().size + batch.targets.mask().size <= max_tokens
        )
    loads = [sum(weight * batch.tokens.sum() for batch, weight in plan) for plan in plans]
    assert max(loads) - min(loads) <= step.tokens.max()
