import re
from pathlib import Path

from summarize.reporting import examples
from summarize.runtime.logging import printable
from tests.reporting.browsing import numbers, texts
from tests.reporting.made import AWKWARD, awkward, evaluation

ROWS = [
    {"chq": "gout in my toe", "faq": "What is gout?", "prediction": "What is gout?", "ward": "a"},
    {"chq": "Flu shot", "faq": "Is a flu shot safe?", "prediction": "Take 50 mg", "ward": "b"},
    {
        "chq": "🙂 my knees",
        "faq": "Why do knees hurt?",
        "prediction": "🙂🙂 knee Lasix",
        "ward": "a",
    },
]


def test_examples_come_worst_first_and_can_be_searched_sorted_and_filtered(opened):
    page = opened(evaluation("e", ROWS))
    assert numbers(page) == [2, 3, 1]
    page.get_by_label("Order").select_option(label="ROUGE-L, best first")
    assert numbers(page) == [1, 3, 2]
    page.get_by_label("Order").select_option(label="As in the file")
    page.get_by_label("Search").fill("MY")
    assert numbers(page) == [1, 3]
    page.get_by_label("Search").fill("my lasix")
    assert numbers(page) == [3]
    page.get_by_label("Field ward").select_option(label="b")
    assert (numbers(page), page.text_content("#count")) == ([], "No example matches")
    page.get_by_label("Search").fill("")
    assert numbers(page) == [2]
    page.locator("#checks tr", has_text="A name that").get_by_role("link").click()
    assert numbers(page) == [3]
    page.get_by_label("Heuristic").select_option(label="A number that is not in the source")
    assert numbers(page) == [2]


def test_shared_words_and_unsupported_names_are_marked(opened):
    example = opened(evaluation("e", ROWS)).locator("article", has_text="Lasix")
    assert example.locator("mark:not(.new)").all_text_contents() == ["knees", "knee"]
    assert example.locator("mark.new").all_text_contents() == ["Lasix"]


def test_users_text_stays_text(opened):
    page, shown = opened(awkward()), [printable(text) for text in AWKWARD]
    page.get_by_label("Order").select_option(label="As in the file")
    assert page.locator("article dd").all_text_contents() == [t for t in shown for _ in range(3)]
    assert page.locator("#warnings li").all_text_contents()[:-1] == shown
    assert set(shown) <= set(page.locator("#by-group td").all_text_contents())
    assert page.locator("#filter-1 option").all_text_contents()[1:] == shown
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)


def test_a_runs_page_has_its_curves_and_fits_the_window(opened, trained):
    page = opened(trained)
    for width in (1280, 600, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#training svg #kept").count() == 3
    assert not re.search(r"#[0-9a-f]{6}\b", page.inner_html("#training"))  # All is themed.
    assert page.locator("article").count() == 20


def test_a_page_with_no_room_for_all_keeps_the_ends_of_each_order_and_says_so(opened, monkeypatch):
    monkeypatch.setattr(examples, "_SOURCE_CHARACTERS", 1000)
    monkeypatch.setattr(examples, "_OTHER_CHARACTERS", 10 * 306)
    rows = [{"chq": "y" * 400, "faq": "a b", "prediction": "a c"} for _ in range(40)]
    rows[30]["prediction"], rows[35]["prediction"], rows[0]["chq"] = "c d", "a b", "y" * 10
    page = opened(evaluation("e", rows))
    assert numbers(page) == [31, *range(1, 9), 36]
    assert texts(page, "article:first-child .source :is(.text, .note)") == [
        "y" * 110,
        "This page holds the first 110 of 400 characters.",
    ]
    notes = " ".join(texts(page, "#examples > .note"))
    assert "it has 10 of the 40 examples" in notes
    assert "only the first 110 characters of a source" in notes


def test_a_comparison_shows_what_changed_most(opened, cli):
    evaluation("a", ROWS)
    Path(other := "<img src=x>.txt").write_text("What is gout?\nIs a flu shot safe?\n<b>no</b>\n")
    assert cli("compare", "a", other, "--out", "c")[0] == 0
    page = opened("c")
    assert numbers(page) == [2, 3]
    page.get_by_label("Change").last.select_option(label="Worse")
    assert page.locator("article dt").all_text_contents() == ["Source", "Reference", "a", other]
    assert page.locator("article dd").last.text_content() == "<b>no</b>"
    assert page.locator("img").count() == 0
