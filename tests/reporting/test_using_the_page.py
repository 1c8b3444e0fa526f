"""The page as a reader uses it, on a desktop and on a phone in the dark."""

import io
import re
import shutil
from pathlib import Path
from urllib.parse import urldefrag

import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

from summarize.cli import main
from summarize.reporting import comparison, examples
from summarize.reporting.report import report_evaluation
from summarize.reporting.sweep import SweepResult
from summarize.runs.evaluation import EvaluationFolder
from summarize.runtime.files import write_json
from tests.reporting.browsing import is_in_view, numbers, texts
from tests.reporting.made import evaluation
from tests.support import ROOT, read_json

COMMAND = "summarize evaluate --model 'my  model' --split test"
ACCURACY = "Of 40 flagged sentences, <b>31</b> were wrong."
READ = "🙂 She has gout. " + "It was a quiet day on the ward. " * 60 + "\r"
UNREAD = "\nShe takes 5 mg of colchicine."
SOURCE, SUMMARY = READ + UNREAD, "🙂 She has gout. She takes 50 mg."


def sentence(text, score, passage):
    span = [SUMMARY.index(text), SUMMARY.index(text) + len(text)]
    found = [SOURCE.index(passage), SOURCE.index(passage) + len(passage)]
    return {"span": span, "score": score, "supported": score > 50, "passage": found}


LONG = {
    "chq": SOURCE,
    "faq": SUMMARY,
    "prediction": SUMMARY,
    "source_cut_at": len(READ),
    "faithfulness": 53.0,
    "support": [sentence("🙂 She has gout.", 94, "gout."), sentence(SUMMARY[16:], 12, UNREAD[1:])],
}
SOURCES = [
    "A treatment for women, mental health, 150 or 2.50",
    "Men with Crohn’s (a+b) need 50mg",
    "crohn's in men at a cafe\u0301, 糖尿病の薬",
    *(f"case {n}" for n in range(56)),
]
FINE = {"span": [0, 4], "score": 90, "supported": True, "passage": [0, 4]}
ROWS = [
    {"ward": "Otorhinolaryngology" if n % 2 else "a&b=c", "faithfulness": 90.0, "support": [FINE]}
    | ({"chq": source, "faq": "case", "prediction": "case"} if source else LONG)
    for n, source in enumerate([*SOURCES[:3], None, *SOURCES[3:]])
]
FAITHFULNESS = {"score": 89.4, "ci95": [88, 90]}
# For what does not depend on the layout. Every other test runs on both screens.
on_desktop = pytest.mark.parametrize("screen", ["desktop"])
on_phone = pytest.mark.parametrize("screen", ["dark phone"])


@pytest.fixture(params=["desktop", "dark phone"])
def screen(request):
    return request.param


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page") / "e"
    evaluation(folder, ROWS, report=False, faithfulness=FAITHFULNESS | {"flag_accuracy": ACCURACY})
    details = read_json(folder / "evaluation.json")
    write_json(folder / "evaluation.json", details | {"command": COMMAND})
    report_evaluation(EvaluationFolder(folder), examples=True)
    return folder


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Of 40 pairs, 30 gain much, 6 lose a little, 1 is reworded and 3 stay. The page takes 10."""
    folder, right = tmp_path_factory.mktemp("compared"), "a b c d e f"
    files = {
        "references": [right] * 40,
        "before": ["x"] * 30 + [right] * 10,
        "after_much_finetuning": [right] * 30 + [right[:-2]] * 6 + [right.upper()] + [right] * 3,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(comparison, "_MOST_EXAMPLES", 10)
        for name, lines in files.items():
            Path(f"{name}.txt").write_text("\n".join(lines) + "\n")
        references, *systems = (f"{name}.txt" for name in files)
        with pytest.raises(SystemExit, match="0"):
            main(["compare", *systems, "--references", references, "--out", "c"])
    return folder / "c"


@on_phone
def test_a_comparison_keeps_both_directions_and_states_the_true_totals(opened, compared):
    page = opened(compared)
    assert texts(page, "#changes th.figure") == ["Better", "Worse", "Same score", "Same summary"]
    assert texts(page, "#changes td.figure") == ["30", "6", "1", "3", "5", "5", "0", "0"]
    page.select_option("[name=Change]", label="Worse")
    assert numbers(page) == [31, 32, 33, 34, 35]
    assert page.text_content(".lead").endswith("(p < 0.0001).")
    assert texts(page, "#differences td:last-child") == ["< 0.0001"] * 4


def test_better_and_worse_lead_to_those_examples_every_time(opened, compared):
    page = opened(compared)
    links = page.locator("#changes a")
    assert links.all_text_contents() == ["30", "6", "5", "5"]  # The page has no other pairs.
    for at, first in ((0, 1), (1, 31), (1, 31)):
        links.nth(at).click()
        assert numbers(page) == list(range(first, first + 5))
        assert is_in_view(page.locator("article").first)
    page.go_back()
    assert (numbers(page)[0], is_in_view(links.nth(1))) == (1, True)


def test_every_count_that_is_a_link_shows_so_many_examples(opened, saved):
    page = opened(saved)
    links = page.locator("#checks a, #by-group a").all()
    assert len(links) == 4
    for link in [*links, links[-1]]:
        link.click()
        assert page.text_content("#count").endswith(f" of {link.text_content()}, out of 60")
        assert is_in_view(page.locator("article").first)


@on_desktop
def test_a_count_is_no_link_if_its_examples_are_not_known(opened):
    shutil.copytree(ROOT / "tests/stored/version-1/finished/test", "e")
    report_evaluation(EvaluationFolder(Path("e")), examples=True)
    row = opened("e").locator("#checks tr", has_text="Cut off")
    assert (texts(row, "td")[1], row.locator("a").count()) == ("3", 0)


@on_phone
def test_an_example_has_an_address_and_back_returns_to_the_place_in_the_list(opened, saved):
    def place():
        return page.evaluate("scrollY"), texts(page, ".unfold:visible"), numbers(page)

    page = opened(saved, "order=As+in+the+file")
    page.get_by_text("Show more").click()
    link = page.get_by_role("link", name="#9", exact=True)
    link.evaluate("(one) => one.scrollIntoView({ block: 'center' })")
    before = place()
    link.click()
    assert (urldefrag(page.url).fragment, numbers(page)) == ("example=9", [9])
    page.go_back()
    assert place() == before
    page.reload()
    assert place() == before
    opened(saved, "example=41", afresh=True)
    assert (numbers(page), is_in_view(page.locator("article"))) == ([41], True)
    page.click("#clear")
    assert page.text_content("#count") == "1 to 25 of 60"


@on_phone
def test_each_search_is_a_step_for_back(opened, saved):
    page = opened(saved)
    for query in ("men", "gout"):
        page.locator("#search").select_text()
        page.locator("#search").press_sequentially(query)
        page.keyboard.press("Enter")
    page.go_back()
    assert (page.input_value("#search"), numbers(page)) == ("men", [2, 3])


@on_phone
def test_long_names_leave_a_comparisons_and_a_sweeps_figures_on_a_phone(opened, saved, cli):
    def fits(selector):
        box = page.locator(selector).first.bounding_box()
        return (
            box["x"] + box["width"] <= page.evaluate("document.documentElement.scrollWidth") <= 360
        )

    shutil.copytree(saved, name := "flanT5largeWithLoraAndAVeryLongName2026")
    cli("compare", name, saved, "--out", "c")
    page = opened("c")
    assert fits("#scores td.figure")
    table = EvaluationFolder(saved).score_table
    values = {n: {"model": name, "no_repeat_ngram_size": n} for n in (1, 2)}
    result = SweepResult(values, {1: [table], 2: [table]}, table.columns[2], None)
    Path("report.html").write_text(result.html({}), encoding="utf-8")
    page = opened(".")
    assert fits("#sweep th:has-text('ROUGE-L'):not(:has-text('sum'))")
    page = opened(saved)
    page.locator("#by-group").evaluate("(table) => table.parentElement.scrollBy(999, 0)")
    page.locator("#by-group").scroll_into_view_if_needed()
    assert is_in_view(page.locator("#by-group bdi", has_text="Otorhino"))


def test_a_long_source_is_marked_and_opens_to_show_the_models_cut(opened, saved):
    page = opened(saved, "search=colchicine")
    more, hit = page.locator(".source .unfold"), page.locator(".source .hit")
    assert more.inner_text() == "Show more (1 match below)"
    assert f"read the first {len(READ):,} of {len(SOURCE):,} " in page.inner_text(".source .note")
    assert not is_in_view(hit)
    more.click()
    assert (more.inner_text(), is_in_view(hit)) == ("Show less", True)
    assert texts(page, ".unread") == [UNREAD]
    assert page.text_content(".source .text") == SOURCE.replace("\r", "")
    sign = page.locator(".unread").evaluate("(one) => getComputedStyle(one, '::before').content")
    assert "stopped reading here" in sign
    page.fill("#search", "")
    assert page.locator(".source .unfold:visible").count() == 1
    page.select_option("[name=Source]", index=1)
    assert numbers(page) == [4]


@on_phone
def test_the_url_holds_the_view_for_back_and_for_sharing(opened, saved):
    def view():
        menus = texts(page, "option:checked")
        return page.input_value("#search"), menus, page.text_content("#count"), numbers(page)

    page = opened(saved)
    views = [view()]
    for step in (
        lambda: page.select_option("#order", label="Longest source first"),
        lambda: page.select_option("[name='Field ward']", label="a&b=c"),
        lambda: page.locator("#search").press_sequentially("c*"),
        lambda: page.get_by_text("Next").first.click(),
        lambda: page.locator("#checks a").first.click(),
    ):
        step()
        assert view() not in views
        views.append(view())
    assert is_in_view(page.locator("#search"))
    page.go_back()
    link = urldefrag(page.url).fragment
    page.goto("about:blank")
    for expected in reversed(views[:-1]):
        page.go_back()
        expect(page.locator("#count")).to_have_text(expected[2])
        assert view() == expected
    opened(saved, link, afresh=True)
    assert (view(), is_in_view(page.locator("#search"))) == (views[-2], True)
    page.evaluate("location.hash = 'order=gone&Heuristic=gone&page=99'")
    expect(page.locator("#count")).to_have_text("51 to 60 of 60")


@on_phone
def test_search_finds_whole_words_and_marks_them(opened, saved):
    page = opened(saved)
    for query, found, hits in [
        ("men", [2, 3], ["Men", "men"]),
        ("men*", [1, 2, 3], ["mental", "Men", "men"]),
        ("*men", [1, 2, 3], ["women", "Men", "men"]),
        ("crohn's", [2, 3], ["Crohn’s", "crohn's"]),
        ("“Crohn’s in”", [3], ["crohn's in"]),
        ("(a+b) 50", [2], ["(a+b)", "50"]),
        ("50 health", [], []),
        ("café 尿病", [3], ["cafe\u0301", "尿病"]),
        ('\\ [ "', [], []),
    ]:
        page.fill("#search", query)
        assert (numbers(page), texts(page, ".hit")) == (found, hits), query


@on_phone
def test_clear_takes_away_the_search_and_the_filters(opened, saved):
    page = opened(saved, "search=men&Field+ward=Otorhinolaryngology")
    assert numbers(page) == [2]
    page.click("#clear")
    assert (page.text_content("#count"), page.is_disabled("#clear")) == ("1 to 25 of 60", True)
    assert (page.input_value("#search"), urldefrag(page.url).fragment) == ("", "")


def test_after_next_the_focus_is_on_the_screen_above_the_new_examples(opened, saved):
    page = opened(saved, "order=As+in+the+file")
    page.get_by_text("Next").last.focus()
    for first, focused in ((26, "Next"), (51, "51 to 60 of 60")):
        page.keyboard.press("Enter")
        assert (numbers(page)[0], page.text_content(":focus")) == (first, focused)
        assert is_in_view(page.locator(":focus"))
        assert is_in_view(page.locator("article").first)


def test_a_wide_table_says_so_and_no_name_breaks_inside_a_word(opened, saved, compared, screen):
    broken = """(cells) => cells.flatMap((cell) => [...cell.childNodes]).flatMap((node) =>
        [...(node.data ?? "").matchAll(/\\p{L}+/gu)].filter((word) => {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            return range.getClientRects().length > 1;
        }).map(String))"""
    for folder, table in ((compared, "#changes"), (saved, "#by-group")):
        page = opened(folder)
        assert page.is_visible(f".sideways:has(+ * > {table})") == (screen != "desktop")
        assert page.locator("td bdi, th, dt, .bars span").evaluate_all(broken) == []
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    assert not page.is_visible(".sideways:has(+ * > #checks)")


def luminance(colour):
    parts = [float(part) / 255 for part in re.findall(r"[\d.]+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_text_and_charts_stand_out_in_the_theme_that_was_asked_for(opened, saved, screen):
    def contrasts(selector, part):
        both = page.locator(selector).evaluate_all(
            """(found, part) => found.map((one) => {
                let under = one;
                const ground = () => getComputedStyle(under).backgroundColor;
                while (ground() === "rgba(0, 0, 0, 0)") under = under.parentElement;
                return [getComputedStyle(one)[part], ground()];
            })""",
            part,
        )
        lights = (sorted(map(luminance, colours)) for colours in both)
        return [(high + 0.05) / (low + 0.05) for low, high in lights]

    page = opened(saved, "search=takes")
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (luminance(paper) < 0.1) == (screen != "desktop")
    assert min(contrasts("svg text", "fill")) > 4.5
    assert min(contrasts("svg :is(path, use)[style*='stroke:']", "stroke")) > 3
    assert min(contrasts("main :not(svg *, .legend span, :disabled)", "color")) > 4.5


@on_desktop
def test_a_browser_that_forces_pages_dark_shows_a_charts_text_light(opened, saved):
    page = opened(saved)
    tools = page.context.new_cdp_session(page)
    tools.send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    picture = page.locator("svg text", has_text="Words").screenshot()
    tools.send("Emulation.setAutoDarkModeOverride", {})
    greys = imread(io.BytesIO(picture))[..., :3].mean(axis=2)
    assert greys.mean() < 0.5 < greys.max()


def test_the_top_bars_name_their_score_and_stand_on_an_axis(opened, saved):
    page = opened(saved)
    assert page.inner_text("#bars figcaption") == "ROUGE-L F1, with a line for its 95% interval"
    assert texts(page, ".axis span") == ["0", "20", "40", "60", "80", "100"]
    axis = page.locator(".axis").bounding_box()
    for bar, figure in zip(page.locator(".bar").all(), texts(page, ".bars b"), strict=True):
        box = bar.bounding_box()
        expected = axis["x"], axis["width"] * float(figure) / 100
        assert (box["x"], box["width"]) == pytest.approx(expected, abs=1)


@on_phone
def test_the_command_can_be_copied(opened, saved):
    page = opened(saved)
    page.click(".copy")
    expect(page.locator(".copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == COMMAND
    page.evaluate("void Object.defineProperty(navigator, 'clipboard', { configurable: true })")
    page.click(".copy")
    assert page.evaluate("getSelection().toString()").strip() == COMMAND
    page.evaluate("delete navigator.clipboard")


def test_an_unsupported_sentence_is_marked_and_shown_with_its_passage(opened, saved):
    page = opened(saved)
    said = page.inner_text("#unsupported")
    assert ("1 of 61 sentences, in 1 of 60 summaries" in said, ACCURACY in said) == (True, True)
    page.get_by_text("Read the least faithful first").click()
    assert (numbers(page)[:2], page.input_value("#order")) == ([4, 1], "Least faithful first")
    page.get_by_text("Read those summaries").click()
    assert (numbers(page), texts(page, "article .unsupported")) == ([4], ["She takes 50 mg."])
    label = "Unsupported (support score 12 of 100): "
    assert texts(page, ".flagged :is(b, .text)") == [label, UNREAD[1:]]
    assert "did not read this passage" in page.inner_text(".flagged")
    page.get_by_text("Show in the source").click()
    assert (texts(page, ".passage"), is_in_view(page.locator(".passage"))) == ([UNREAD[1:]], True)
    page.get_by_text("1 supported sentence").click()
    expect(page.locator("details :is(bdi, .text)")).to_have_text(["🙂 She has gout.", "gout."])


@on_desktop
def test_a_passage_is_quoted_where_the_page_has_no_room_for_its_source(opened, monkeypatch):
    monkeypatch.setattr(examples, "_SOURCE_CHARACTERS", 2 * 14)
    page = opened(evaluation("e", [LONG], faithfulness=FAITHFULNESS))
    assert texts(page, ".flagged .text") == ["She takes 5 mg"]
    assert "This page leaves out 15 of them." in page.inner_text(".flagged")
    assert page.locator(".flagged .locate").count() == 0
    assert "was not measured for this faithfulness model" in page.inner_text("#unsupported")


@on_desktop
def test_a_comparison_keeps_the_least_faithful_though_their_rouge_stayed(opened, cli, monkeypatch):
    monkeypatch.setattr(comparison, "_MOST_EXAMPLES", 3)
    for name, last in (("a", 90.0), ("b", 5.0)):
        rows = [{"prediction": name, "faithfulness": 90.0} for _ in range(5)]
        rows.append({"prediction": f"x{name}", "faithfulness": last})
        rows = [{"chq": name, "faq": "b", "support": []} | row for row in rows]
        rows[-1]["support"] = [FINE | {"span": [0, 2], "passage": [0, 1], "supported": last > 50}]
        evaluation(name, rows, report=False, faithfulness=FAITHFULNESS)
    assert cli("compare", "a", "b", "--out", "c")[0] == 0
    page = opened("c", "order=Least+faithful+first")
    assert numbers(page) == [6, 1, 2]
    assert texts(page, "article:first-child header span b") == ["0", "0", "0", "90", "5"]
    assert texts(page, "article .unsupported, .flagged .text") == ["xb", "b"]
    assert "was not measured" in page.inner_text("#examples")


@on_phone
def test_without_examples_the_page_has_the_counts_and_none_of_the_text(opened, saved):
    html = report_evaluation(EvaluationFolder(saved), examples=False, out=Path("o")).read_text()
    assert not re.search("gout|colchicine|50 mg|Otorhino", html)
    page = opened("o")
    assert "1 of 61 sentences" in page.inner_text("#unsupported")
    assert (page.locator("main a").count(), page.is_visible(".copy")) == (0, True)
