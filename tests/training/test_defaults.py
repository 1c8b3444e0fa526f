"""Defaults that fit long summaries."""

from summarize.batching.batch import Batch
from summarize.config.schema import Config
from summarize.data.tokens.ragged import Ragged
from summarize.training.defaults import epochs_and_batch_size, validation_interval


def rows(lengths):
    return Ragged.of([list(range(length)) for length in lengths])


def test_few_long_pairs_get_more_steps_and_fewer_validations():
    assert epochs_and_batch_size(Config().learning, 67, 644) == (5, 1)
    assert epochs_and_batch_size(Config().learning, 200, 300) == (3, 2)
    assert epochs_and_batch_size(Config().learning, 5000, 644) == (3, 16)
    for config, tokens in ((Config(), 16), (Config(batch_size=8), 644)):
        assert epochs_and_batch_size(config.learning, 67, tokens) == (8, 8)

    def interval(pairs, target, **given):
        train, val = (Batch(rows([1600] * n), rows([target] * n), 0, 0) for n in (pairs, 20))
        return validation_interval(Config(**given).learning, 4, train, val, 1)

    assert [interval(67, 644), interval(670, 644), interval(67, 16)] == [3 * 67, None, None]
    assert [interval(67, 644, patience=2), interval(67, 644, validate_every=5)] == [None, 5]
