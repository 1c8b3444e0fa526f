"""Defaults that fit long summaries, and the choice among them on validation."""

import tomllib

import numpy as np
import pytest

import summarize
from summarize.batching.batch import Batch
from summarize.config import Config
from summarize.data.tokens.ragged import Ragged
from summarize.training.defaults import epochs_and_batch_size, validation_interval
from summarize.training.long_summaries import Ladder, ladders_for, strict_ban
from summarize.training.tuning import climb
from summarize.training.validation import Validator
from tests.support import outcome, read_json, read_jsonl


def rows(lengths, phrase=0):
    """Rows without repeats, but for one run of `phrase` tokens."""
    return Ragged.of([[*range(length - phrase), *range(phrase)] for length in lengths])


def test_the_ban_is_on_the_shortest_run_that_summaries_hardly_repeat():
    def ladder(phrase):
        return ladders_for(Config(min_length=0), rows([99] * 9), rows([90] * 9, phrase))

    assert ladder(0) == {"no_repeat_ngram_size": Ladder([3], 3)}
    assert ladder(7) == {"no_repeat_ngram_size": Ladder([3, 4, 6, 8], 8)}
    assert ladder(45) == {}


def test_a_ban_that_the_training_summaries_break_is_warned_of():
    ladders = {"no_repeat_ngram_size": Ladder([3, 4, 6, 8], 8)}
    (finding,) = strict_ban(ladders, {"no_repeat_ngram_size": 4})
    assert "No run of 4 tokens" in finding.text() and "-ngram-size 8." in finding.text()
    assert strict_ban(ladders, {"no_repeat_ngram_size": 8}) == []
    assert strict_ban({"min_length": Ladder([0, 9], 9)}, {"min_length": 0}) == []


def test_the_minimum_length_follows_the_source_only_where_summaries_do():
    targets, asked = rows([40, 60, 80, 100, 120]), Config(no_repeat_ngram_size=0)
    following = ladders_for(asked, rows([200, 240, 400, 400, 400]), targets)
    assert following == {"min_length_ratio": Ladder([0, 0.2, 0.25], 0.2)}
    unrelated = ladders_for(asked, rows([300, 200, 400, 200, 100]), targets)
    assert unrelated == {"min_length": Ladder([0, 40, 60, 80, 100], 60)}


def test_short_summaries_stored_runs_and_given_settings_are_left_alone():
    long, given = rows([90] * 9), Config(min_length_ratio=0, no_repeat_ngram_size=0)
    assert ladders_for(Config(), long, rows([16] * 40 + [60])) == {}
    assert ladders_for(Config(rules=1), long, long) == ladders_for(given, long, long) == {}


def test_few_long_pairs_get_more_steps_and_fewer_validations():
    assert epochs_and_batch_size(Config(), 67, 644) == (5, 1)
    assert epochs_and_batch_size(Config(), 200, 300) == (3, 2)
    assert epochs_and_batch_size(Config(), 5000, 644) == (3, 16)
    for config, tokens in ((Config(), 16), (Config(rules=1), 644), (Config(batch_size=8), 644)):
        assert epochs_and_batch_size(config, 67, tokens) == (8, 8)

    def interval(pairs, target, **given):
        train, val = (Batch(rows([1600] * n), rows([target] * n), 0, 0) for n in (pairs, 20))
        return validation_interval(Config(beams=4, **given), train, val, 1)

    assert [interval(67, 644), interval(670, 644), interval(67, 16)] == [3 * 67, None, None]
    assert [interval(67, 644, patience=2), interval(67, 644, validate_every=5)] == [None, 5]


@pytest.mark.parametrize(("peak", "trials"), [((4, 8), 5), ((0, 3), 6), ((2, 8), 4)])
def test_the_climb_stops_at_the_first_loss(peak, trials):
    tried = set()

    def score(values):
        tried.add(point := tuple(values.values()))
        return -np.abs(np.subtract(point, peak)).sum()

    best = climb({"a": Ladder([0, 1, 2, 3, 4], 1), "b": Ladder([3, 4, 6, 8], 8)}, score)
    assert (tuple(best.values()), len(tried)) == (peak, trials)


def long_pairs(count, seed):
    draw = np.random.RandomState(seed)
    for length in draw.randint(20, 45, count):
        words = [f"word{n}" for n in draw.randint(24, size=length)]
        yield " ".join(words * 2), " ".join(words + words[:3])


def test_validation_chooses_the_settings_and_a_stopped_choice_goes_on(train, monkeypatch):
    splits = {"data": (16, 0), "val_data": (10, 1), "test_data": (3, 2)}
    given = {name: list(long_pairs(*how)) for name, how in splits.items()}
    given |= {"max_target_length": None, "max_steps": 2, "beams": 1}
    run = train(**given)
    tuning, saved = read_json(run / "run.json")["tuning"], (run / "config.toml").read_text()
    assert tuning["ladders"].keys() == {"min_length_ratio", "no_repeat_ngram_size"}
    best = max(tuning["trials"], key=lambda trial: trial["score"])
    assert best["settings"] != tuning["trials"][0]["settings"]
    for settings in (tomllib.loads(saved), read_json(run / "model/generation_config.json")):
        assert best["settings"].items() <= settings.items()
    assert read_json(run / "val/scores.json")["rouge1"]["f1"] == pytest.approx(best["rouge1"])
    report, ban = (run / "test/report.md").read_text(), "no_repeat_ngram_size"
    assert "validation chose" in report
    assert ("may misspell" in report) == (best["settings"][ban] < tuning["ladders"][ban]["first"])
    lines = read_jsonl(run / "test/predictions.jsonl")
    found = summarize.Summarizer.load(run)([line["chq"] for line in lines])
    assert found == [line["prediction"] for line in lines]

    decode, calls = Validator.decode, []

    def failing_once(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return decode(*arguments)

    monkeypatch.setattr(Validator, "decode", failing_once)
    with pytest.raises(KeyboardInterrupt):
        train(**given, out="stopped")
    assert outcome(train(**given, out="stopped", resume=True)) == outcome(run)
    assert len(calls) == len(tuning["trials"])
