import random

from summarize.evaluation.phrasing import overused_phrase

USUAL = [f"What are the treatments for illness {at}?" for at in range(100)]
OTHERS = [f"Is drug {at} safe with drug {at + 1}?" for at in range(100)]


def test_a_phrase_that_the_model_overuses_is_counted_and_quoted_apart():
    (found,) = overused_phrase(USUAL[:42] + OTHERS[42:], USUAL[:13] + OTHERS[13:])
    assert found.text().startswith(
        '42 of 100 summaries share one phrase: "what are the treatments". It is in 13 of their'
    )
    assert "treatments" not in found.text(quoting=False)


def test_summaries_that_are_drawn_like_their_references_overuse_nothing():
    draw = random.Random(0)
    for size in [1, 10, 40, 100] * 25:
        summaries, references = (draw.choices(USUAL[:30] + OTHERS, k=size) for _ in range(2))
        assert overused_phrase(summaries, references) == []
