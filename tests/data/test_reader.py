"""Files as people save them."""

import datetime
import gzip
import io
import json
import os
import threading
import zipfile
from pathlib import Path

import pytest

from summarize import UserError
from tests.data.writers import delimited, read, saved, with_parts, workbook

PAIRS = [
    ('Re: dose\nMy aunt’s label says "25 µg"; is that daily, or weekly?', "How is it taken?"),
    ("Café-au-lait spots, naïve question", "NA"),
]
CSV = delimited(PAIRS)
GOOD = b'{"chq": "a", "faq": "b"}\n'


@pytest.mark.parametrize(
    "text",
    [
        *(delimited(PAIRS, lineterminator=end, quoting=1) for end in ("\n", "\r")),
        *(delimited(PAIRS, delimiter=separator) for separator in ";\t|"),
        "sep=:\r\n" + delimited(PAIRS, delimiter=":"),
        'Summary\n"Helpdesk export; 5" screens,\nMade on:,Monday\n,\n' + CSV + ",\n \n\n",
        CSV.replace("chq,faq", " CHQ , Faq,"),
        CSV.replace("\r\n", ",\r\n").replace("faq,", "faq"),
    ],
)
def test_separators_titles_and_empty_rows_give_the_same_pairs(text):
    assert read(saved("a.csv", text)) == PAIRS


@pytest.mark.parametrize("above", ["", "Export of visits\n"])
@pytest.mark.parametrize("cell", ['"Hi.\nWell, yes, my knee, it hurts.\nOk."', '"a; b; c; d; e"'])
def test_a_piece_of_a_quoted_cell_is_not_taken_for_a_header_of_unknown_names(above, cell):
    with pytest.raises(UserError, match=r"found: Visit, Talk, Note\)"):
        read(saved("a.csv", f"{above}Visit,Talk,Note\n1,{cell},Knee pain\n"))


def test_a_tsv_that_never_quotes_keeps_its_quotes():
    pairs = [('"Hinged" brace?', '"Yes"'), ('"open', 'a 5" nail')]
    assert read(saved("a.tsv", "chq\tfaq\n" + "".join(f"{a}\t{b}\n" for a, b in pairs))) == pairs


def test_a_json_number_arrives_as_written():
    record = '{"chq": 1.50, "faq": 1e3, "note": NaN}'
    assert read(saved("a.jsonl", record)) == [("1.50", "1e3")]
    assert read(saved("a.json", f"[{record}]")) == [("1.50", "1e3")]


def test_a_pipe_is_read():
    os.mkfifo("pipe")
    threading.Thread(target=saved, args=("pipe", gzip.compress(CSV.encode())), daemon=True).start()
    assert read("pipe") == PAIRS


@pytest.mark.parametrize(
    "names",
    [
        *("Source,TARGET", "text,summary", "document,summary", "article,highlights"),
        *("dialogue,summary", "NLM Question,Summary,Question Focus", "chq,faq,text,summary"),
    ],
)
def test_usual_names_are_recognised(names):
    assert read(saved("a.csv", f"id,{names}\n1,a,b\n")) == [("a", "b")]


def test_a_named_field_is_found_in_any_case_and_leaves_the_other_to_be_recognised():
    saved("a.csv", "abstract,summary\na,b\n")
    assert read("a.csv", source_field="Abstract") == [("a", "b")]


def test_a_workbook_is_read_from_the_sheet_that_has_the_table():
    table = [
        ["Export"],
        [],
        [None, "CHQ", "FAQ"],
        [None, "#N/A", 42],
        [],
        [None, 0.1, True, "note"],
    ]
    assert read(saved("a.xlsx", workbook([["Notes"]], table))) == [("#N/A", "42"), ("0.1", "TRUE")]


def rows(*body):
    return workbook([["chq", "faq"], *body])


def edited(book, old, new):
    sheet = "xl/worksheets/sheet1.xml"
    xml = zipfile.ZipFile(io.BytesIO(book)).read(sheet)
    assert old in xml
    return with_parts(book, {sheet: xml.replace(old, new)})


def test_a_formula_gives_the_text_saved_as_its_result():
    book = rows(["a", "b"], [], ["c", "d"], ["e", "f"])
    typed = b'<c r="B4" t="inlineStr"><is><t>d</t></is></c>'
    book = edited(book, typed, b'<c r="B4" t="str"><f>UPPER(A4)</f><v>C</v></c>')
    assert read(saved("a.xlsx", book)) == [("a", "b"), ("c", "C"), ("e", "f")]


def test_a_sheet_that_declares_too_few_cells_is_read_whole():
    assert read(saved("a.xlsx", edited(rows(*PAIRS), b'ref="A1:B3"', b'ref="A1:A1"'))) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "parts"),
    [
        ("a.json", GOOD + b'\n{"chq": "a", "fa', ["line 3: not whole JSON", "--skip-invalid"]),
        ("a.json", b'{"chq": "a", "fa\n' + GOOD, ["line 1: not whole JSON"]),
        ("a.json", GOOD + b'{"chq": "a", "faq": null}', ["line 2: the field 'faq' is null"]),
        ("a.json", GOOD + b'{"chq": "a", "faq": NaN}', ["line 2: the field 'faq' is null"]),
        ("a.json", GOOD + b'{"chq": " ", "faq": "b"}', ["line 2: the field 'chq' is blank"]),
        ("a.json", GOOD + b'{"chq": "a", "faq": [["b"]]}', ["line 2: the field 'faq' is a list"]),
        ("a.json", GOOD + b'{"chq": "a", "faq": "b", "faq": "c"}', ["line 2", "given twice"]),
        ("a.json", GOOD + b'{"x": 1, "y": 2}', ["line 2: no field 'chq' (found: x, y)"]),
        ("a.json", GOOD + b'"text"', ["line 2: not a JSON object"]),
        (
            "a.json",
            GOOD + b'{"chq": "\\ud83d", "faq": "b"}',
            ["line 2: the field 'chq' holds half"],
        ),
        ("a.json", b"\n[" + GOOD + b',\n{"chq": true}]', ["record 2: the field 'chq' is true or"]),
        ("a.json", b"[" + GOOD + b"," + GOOD, ["line 3: not whole JSON", "cut off"]),
        ("a.json", b'{"chq": ["a", "b"], "faq": ["c"]}', ["record 2", "differ in their length"]),
        ("a.json", b'{"train": [{"a": 1}], "test": [{"a": 1}]}', ["several lists", "train, test"]),
        (
            "a.json",
            b'{"col_a": "a", "col_b": "b"}',
            ["col_a, col_b", "--source-field and --target"],
        ),
        ("a.json", b"version https://git-lfs.github.com/spec/v1\n", ["is a Git LFS pointer"]),
        ("a.jsonl", b'{"chq": ["a"], "faq": ["b", "c"]}', ["line 1: the field 'faq' is a list"]),
        ("a.json", b"<!DOCTYPE html>", ["web page"]),
        ("a.json", b"", ["holds no pairs"]),
        ("a.json.gz", gzip.compress(GOOD * 9)[:-9], ["cut-off gzip"]),
        ("a.csv", b"chq,faq\n", ["holds no pairs"]),
        ("a.csv", b"text,summary,target\na,b,c", ["any of summary, target", "--target-field"]),
        ("a.csv", b"chq,faq,faq\na,b,c", ["2 fields named 'faq'"]),
        ("a.csv", b'chq,faq\n"a\nb",c\nd, e,f', ["line 4: 3 cells, and the header has 2"]),
        ("a.csv", b"chq,faq,note\nd, e,f,", ["line 2: 4 cells"]),
        ("a.csv", b'chq,faq\na,b\nc,"d\ne,f', ["line 3: a quoted text is never closed"]),
        ("a.csv", b"chq,faq\na,b\nchq,faq\nc,d", ["line 3: the header again"]),
        ("a.xlsx", rows(["=A1", "=1+1"]), ["row 2", "formula"]),
        ("a.xlsx", edited(rows(["a", "b"]), b'r="2"', b'r="2000000000"'), ["1,048,576 rows"]),
        ("a.xlsx", edited(rows(*PAIRS), b'row r="3"', b'row r="2"'), ["row 2 is out of place"]),
        ("a.xlsx", rows(["a", datetime.date(2024, 3, 1)]), ["row 2", "date"]),
        ("a.xlsx", workbook(*[[["chq", "faq"], ["a", "b"]]] * 2), ["sheets Sheet, Sheet1"]),
        ("a.xlsx", rows(["a", "b"])[:-50], ["cannot be read as a workbook"]),
        ("a.xls", b"\xd0\xcf\x11\xe0", [".xlsx"]),
        ("a.source", b"a\n", ["no a.target beside it"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_what_cannot_be_read_is_refused_with_its_place_and_cause(name, content, parts):
    with pytest.raises(UserError) as refusal:
        read(saved(name, content))
    assert [part for part in (name, *parts) if part not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (
            "id,chq,faq,note\n1,a,b,\n2,hello there, my knee,b\n",
            "line 3: a ',' with a space after it",
        ),
        ('chq,faq\na,"b\nc,d\ne,I am 6"\n', "line 2: quotes join this line and the next"),
        ("chq,faq\na,b\n#NAME?,c\n", "line 3: #NAME? is what a spreadsheet shows"),
        ("Report,Summary\ntext,summary\na,b\n", "line 2: this row looks like a header"),
        (CSV, ""),
    ],
)
def test_a_row_that_can_be_read_but_is_doubtful_is_pointed_out(content, warning, capsys):
    assert read(saved("a.csv", content))
    err = capsys.readouterr().err
    assert f"warning: a.csv, {warning}" in err if warning else err == ""


def test_a_stray_carriage_return_in_aligned_files_is_refused():
    saved("a.target", "1\n2\rx\n")
    with pytest.raises(UserError, match=r"a\.source, line 1: a lone carriage return"):
        read(saved("a.source", "a\rx\nb\n"))


def test_score_refuses_ids_in_another_order(cli):
    files = saved("p.csv", "id,prediction\n2,b\n1,a\n"), saved("r.csv", "ID,summary\n1,a\n2,b\n")
    status, _, err = cli("score", "--predictions", files[0], "--references", files[1])
    assert (status, "'id' in different orders, first in record 1" in err) == (2, True)


def test_aligned_files_of_unequal_length_are_refused_even_when_skipping():
    saved("a.target", "x\ny\nz\n")
    with pytest.raises(UserError, match=r"has 2 lines and a\.target has 3"):
        read(saved("a.source", "a\nb\n\n"), skip_invalid=True)


def test_the_first_few_unusable_rows_are_listed_and_skipping_counts_them(cli, train):
    saved(
        "a.jsonl", b"".join(b'{"chq": "word%d", "faq": "b"}\n{"chq": "a"}\n' % n for n in range(8))
    )
    status, _, err = cli("train", "--data", "a.jsonl", "--model", "./never-opened")
    assert (status, err.count("a.jsonl, line"), "And 3 more" in err) == (2, 5, True)
    _, out, err = cli("inspect", "--data", "a.jsonl", "--pairs", "--skip-invalid")
    assert (len(out.splitlines()), "warning: Skipped 8 unusable rows" in err) == (8, True)
    run = train(data="a.jsonl", skip_invalid=True, max_steps=1)
    assert "Skipped 8 unusable rows" in (run / "val/report.md").read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "In short, summary\n\nb\n".encode("utf-16")),
        ("p.txt", "id\tprediction\n1\tIn short, summary\n2\t\n3\tb\n"),
        ("p.csv", 'prediction\n"In short, summary"\n\nb\n\n'),
        ("p.json", json.dumps(["In short, summary", "", "b"])),
        ("p.xlsx", workbook([["generated"], ["In short, summary"], [], ["b"]])),
    ],
    ids=["lines", "table", "column", "list", "workbook"],
)
def test_score_reads_the_same_formats_and_keeps_a_blank_in_its_place(cli, name, content):
    saved("r.csv", 'Article;Highlights\nx;"In short, summary"\ny;a\nz;b\n')
    out = cli("score", "--predictions", saved(name, content), "--references", "r.csv", "--json")[1]
    assert json.loads(out)["rouge1"]["f1"] == pytest.approx(200 / 3)


@pytest.mark.parametrize(("variable", "count"), [("MEQSUM", 1000), ("MEDIQA", 50)])
def test_the_published_workbooks_read_with_no_flags(variable, count):
    if variable not in os.environ:
        pytest.skip(f"{variable} names no folder of real data")
    assert len(read(next(Path(os.environ[variable]).glob("*.xlsx")))) == count


@pytest.mark.parametrize("edge", ["|", ""])
def test_a_markdown_tables_rule_is_no_pair(edge, capsys):
    lines = (" chq | faq ", ":---|---", " a b | c ", "---|-")
    file = saved("a.csv", "".join(f"{edge}{line}{edge}\n" for line in lines))
    assert read(file) == [("a b", "c"), ("---", "-")]
    assert "line 2 is a Markdown table's rule" in capsys.readouterr().err
