"""The costs of next tokens, with the real tokenizers."""

import numpy as np
import pytest

from summarize.data.tokens.ragged import Ragged
from summarize.data.tokens.vocabulary import TransformersVocabulary
from summarize.decoding.guard.steering import Steering

END = 1
SAID = "She has pain in the knee."
AGAIN = "It is pain in the"


@pytest.fixture(params=["bart", "t5"])
def costs(request, real_tokenizers):
    vocabulary = TransformersVocabulary(real_tokenizers[request.param])

    def of(written, *continuations, source="A visit.", expected=0, gap=0, more=0):
        """The cost of each continuation's first token. Each is `gap` less likely. None ends."""
        (ids,) = vocabulary.encode([written])
        whole = [vocabulary.encode([written + text])[0] if text else [] for text in continuations]
        assert all(row[: len(ids)] == ids for row in whole if row)
        tokens = np.array([[row[len(ids)] if row else END for row in whole]])
        sources = Ragged.of(vocabulary.encode([source]))
        steer = Steering(vocabulary, sources, np.array([expected]), [END], more)
        scores = -gap * np.arange(tokens.size, dtype=np.float32)[None]
        return (scores - steer(np.array([0]), np.array([[0, *ids]]), tokens, scores))[0].tolist()

    return of


def test_a_repeated_run_of_words_costs_more_with_each_lap(costs):
    once, other = costs(f"{SAID} {AGAIN}", " knee", " hip")
    assert once > other == 0
    assert costs(f"{SAID} {SAID} {AGAIN}", " knee", " hip") == [2 * once, 0]
    assert costs(f"{SAID} It hurts at the", " knee", " hip") == [0, 0]


def test_a_run_is_free_as_often_as_the_source_or_the_training_summaries_have_it(costs):
    source = f"{SAID} {SAID}"
    assert costs(f"{SAID} {AGAIN}", " knee", " hip", source=source) == [0, 0]
    assert costs(f"{SAID} {AGAIN}", " knee", " hip", more=1) == [0, 0]
    assert costs(f"{source} {AGAIN}", " knee", " hip", source=source)[0] > 0


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("She will go on with hydro", "chlorothiazide."),
        ("She will go on with", " 800 mg."),
        ("She will go on with", " twenty tablets."),
        ("She will go on with 2", " tablets."),
        ("Take 800 mg 3 times", " a day."),
        ("Take 800 mg 3 times a", " day."),
        ("Take ten mg by mouth every", " other day."),
        ("She has pain in the", " left knee."),
        ("She says that she does", " not smoke."),
    ],
)
def test_nothing_costs_inside_a_word_a_number_or_a_dose(costs, start, rest):
    assert costs(f"{start}{rest} {start}{rest} {start}", rest, " some") == [0, 0]


@pytest.mark.parametrize(
    ("said", "other", "rest"),
    [
        ("She has left", "She has right", " knee pain"),
        ("She takes 2", "She takes 3", " small pills"),
        ("It is 5 mg", "It is 5 g", " taken orally"),
    ],
)
def test_another_value_is_no_way_round_a_cost(costs, said, other, rest):
    def total(start):
        written, cost = f"{said}{rest} now. {start}", 0
        for word in rest.split():
            cost += costs(written, f" {word}", " some")[0]
            written += f" {word}"
        return cost

    assert total(said) == total(other)


def test_no_value_and_no_part_of_a_word_takes_a_repeats_place(costs):
    found = costs(f"{SAID} {AGAIN}", " knee", "ish", " 5", " two", " left", " hip", None)
    assert found[0] > 0 and found == [*[found[0]] * 5, 0, 0]


def test_an_unlikely_value_cannot_stand_in_for_one_that_is_said_again(costs):
    dose = "Take it 3 times a day. So, 3 times a"
    assert costs(dose, " day", " week", gap=1) == [0, 0]
    day, week = costs(dose, " day", " week", gap=3)
    assert week > 30 > day == 0


def test_a_beam_that_circles_in_a_dose_pays_for_every_token_but_the_end(costs):
    circling = "Take 4 mg" + "/mg" * 8 + "/"
    again, other, end = costs(circling, "mg", "kg", None)
    assert again == other > end == 0
    assert costs(circling, "mg", "kg", None, source=circling) == [0, 0, 0]


def test_an_early_end_costs_by_what_the_summary_lacks(costs):
    ends = [costs("No drugs.", None, " She", expected=length) for length in (0, 10, 400)]
    assert [word for _, word in ends] == [0, 0, 0]
    assert ends[0][0] == 0 < ends[1][0] < 1 < ends[2][0]


def test_a_model_that_is_sure_pays_nothing_and_an_unlikely_word_never_gains(costs):
    assert costs(f"{SAID} {AGAIN}", " knee", " hip", gap=8) == [0, 0]
    assert costs("No drugs.", None, " She", expected=400, gap=8) == [0, 0]
    knee, hip, arm = costs(f"{SAID} {AGAIN}", " knee", " hip", " arm", gap=4)
    assert knee == arm > hip == 0
