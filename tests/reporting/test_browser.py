import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from summarize.reporting import examples
from summarize.runtime.logging import printable
from tests.reporting.made import AWKWARD, awkward, evaluation

ROWS = [
    {"chq": "gout in my toe", "faq": "What is gout?", "prediction": "What is gout?", "ward": "a"},
    {"chq": "Flu shot", "faq": "Is a flu shot safe?", "prediction": "Take 50 mg", "ward": "b"},
    {
        "chq": "🙂 my knees",
        "faq": "Why do knees hurt?",
        "prediction": "🙂🙂 knee cancer",
        "ward": "a",
    },
]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        assert not os.environ.get("CI"), "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def opened(browser):
    """Opens a folder's report. Afterwards, it must have asked for nothing and reported no fault."""
    page, faults, files = browser.new_page(), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url in files or faults.append(request.url))

    def open_report(folder):
        files.append((Path(folder) / "report.html").resolve().as_uri())
        page.goto(files[-1])
        return page

    yield open_report
    page.close()
    assert faults == []


def numbers(page):
    return [int(text[1:]) for text in page.locator("article header > b").all_text_contents()]


def test_examples_come_worst_first_and_can_be_searched_sorted_and_filtered(opened):
    page = opened(evaluation("e", ROWS))
    assert numbers(page) == [2, 3, 1]
    page.get_by_label("Order").select_option(label="ROUGE-L, best first")
    assert numbers(page) == [1, 3, 2]
    page.get_by_label("Order").select_option(label="As in the file")
    page.get_by_label("Search").fill("MY")
    assert numbers(page) == [1, 3]
    page.get_by_label("Search").fill("my cancer")
    assert numbers(page) == [3]
    page.get_by_label("Field ward").select_option(label="b")
    assert (numbers(page), page.text_content("#count")) == ([], "No example matches")
    page.get_by_label("Search").fill("")
    assert numbers(page) == [2]
    page.locator("#checks tr", has_text="Content words").get_by_role("link").click()
    assert numbers(page) == [2, 3]
    page.get_by_label("Heuristic").select_option(label="Numbers that are not in the source")
    assert numbers(page) == [2]


def test_shared_and_new_words_are_marked(opened):
    example = opened(evaluation("e", ROWS)).locator("article", has_text="cancer")
    assert example.locator("mark:not(.new)").all_text_contents() == ["knees", "knee"]
    assert example.locator("mark.new").all_text_contents() == ["cancer"]


def test_users_text_stays_text(opened):
    page, shown = opened(awkward()), [printable(text) for text in AWKWARD]
    page.get_by_label("Order").select_option(label="As in the file")
    assert page.locator("article dd").all_text_contents() == [t for t in shown for _ in range(3)]
    assert page.locator("#warnings li").all_text_contents()[:-1] == shown
    assert set(shown) <= set(page.locator("#by-group td").all_text_contents())
    assert page.locator("#filter-1 option").all_text_contents()[1:] == shown
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


@pytest.mark.parametrize("width", [1280, 600, 360])
def test_a_runs_page_has_its_curves_and_fits_the_window(opened, trained, width):
    page = opened(trained)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#training svg #kept").count() == 3
    assert page.locator("article").count() == 20


def test_many_examples_are_shown_a_page_at_a_time(opened, monkeypatch):
    monkeypatch.setattr(examples, "_SOURCE_CHARACTERS", 1000)
    rows = [{"chq": f"n{n}x " + "y" * 400, "faq": "a", "prediction": "a"} for n in range(1010)]
    page = opened(evaluation("e", rows))
    page.get_by_role("button", name="Next").first.click()
    assert (numbers(page), page.text_content("#count")) == ([*range(26, 51)], "26 to 50 of 1,010")
    assert "more characters]" in page.locator("article dd").first.text_content()
    page.get_by_label("Search").fill("n1009x")
    assert numbers(page) == [1010]
    assert page.get_by_role("button", name="Next").first.is_disabled()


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
