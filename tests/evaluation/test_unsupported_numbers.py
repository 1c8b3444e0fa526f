import sys
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from summarize.data.facts.numerals import is_number_word
from summarize.data.facts.quantities import numbers
from summarize.evaluation import marks
from summarize.evaluation.marks.numbers import unsupported_numbers
from tests.support import succeed

SPELLINGS = [
    ("0.25", [".25", "0,25", "point two five", "zero point twenty five", "a quarter", "1/4", "¼"]),
    ("2.5", ["2.50", "two and a half", "2 1/2", "2½", "two point five", "2 and a half"]),
    ("105", ["a hundred and five", "one hundred five", "one oh five"]),
    ("130", ["one thirty", "a hundred thirty"]),
    ("1500", ["1,500", "1 500", "fifteen hundred", "1.5 thousand"]),
    ("1987", ["nineteen eighty seven", "nineteen eighty-seven"]),
    ("2008", ["two thousand and eight", "twenty oh eight"]),
    ("23", ["twenty-third", "23rd", "Twenty Three", "٢٣", "il a vingt-trois ans"]),
    ("3", ["stage III", "thrice", "t.i.d.", "tengo tres hijos", "ich habe drei Kinder"]),
]


@pytest.mark.parametrize(("value", "texts"), SPELLINGS)
def test_a_value_is_equal_across_spellings(value, texts):
    assert {text: [n.value for n in numbers(text)] for text in texts} == {
        text: [Fraction(value)] for text in texts
    }


def test_number_words():
    assert all(map(is_number_word, ["five", "Twice", "half", "tenth", "40", "sixty-two", "2.5"]))
    assert not any(map(is_number_word, ["", "a", "often", "tent", "and", "point", "someone"]))


@pytest.mark.parametrize(
    ("source", "summary"),
    [
        ("It began on April ninth.", "Onset 04/09."),
        ("Seen 04/09/98.", "Seen on April 9th, 1998."),
        ("Born June five nineteen sixty two.", "Born 06/05/1962."),
        ("Come at four fifteen.", "Visit at 4:15."),
        ("Come at half past four.", "Visit at 16:30."),
        ("Come at nine.", "Visit at 9:00."),
        ("Use it twice a day.", "Use 2 times daily, or b.i.d., or 2x/day, or every 12 hours."),
        ("Use it q8h.", "Use it three times a day, every eight hours."),
        ("One in the morning and one at night.", "Taken twice daily."),
        ("I use it every day.", "Used once daily."),
        ("It is 20 mg a day.", "20 mg once daily."),
        ("It has hurt for a month.", "Pain for 1 month, or 4 weeks."),
        ("About a year and a half.", "For 1.5 years, or 18 months."),
        ("A couple of days, for half an hour.", "2 days, for 30 minutes."),
        ("I have type two, and stage four.", "Type II diabetes. Stage IV."),
        ("A grade three out of six murmur.", "Grade III/VI murmur."),
        ("My sugar test, and the virus.", "HbA1c, SpO2 and COVID-19."),
        ("My B twelve and my B6.", "B12 and B-6."),
        ("It is eight out of ten.", "Pain 8/10."),
        ("It was ninety per cent.", "It was 90%."),
        ("I take seventy five micrograms.", "Takes 75 mcg, 75µg, or 0.075 mg."),
        ("For three to five days.", "For 3-5 days."),
        ("For ten fifteen minutes.", "For 10 to 15 minutes."),
        ("I take two two hundred milligram pills.", "Takes 2 pills of 200 mg."),
        ("I take one forty milligram pill.", "Takes 40 mg."),
        ("I am five eleven.", "Height 5'11."),
        ("It runs in the seventies.", "Pulse in the 70s."),
        ("Gout and acne.", "Problems: 1) Gout 2) Acne\n3. None"),
        ("Gout.", "No one knows how one can treat one of them. She first had it once it rained."),
        ("I have a daughter.", "She has one daughter."),
        ("How many days? Three. I came three weeks ago.", "For 3 days."),
        ("At this point five days.", "For 5 days."),
        ("I take atenolol fifty, and 50 mcg of Synthroid.", "Atenolol 50 mg."),
        ("20 mg of Lasix and 5 mg of Valium.", "Valium 5 mg, Lasix 20 mg."),
        ("20 mg Lasix, 5 mg Valium.", "Valium 5 mg, Lasix 20 mg."),
        ("Lasix 20 mg, Valium 5 mg. Take it up to 20 mg.", "Valium 20 mg."),
        ("Atenolol 25 mg. We bump to 50 mg.", "Atenolol 50 mg."),
        ("it is ninety nine . one , and a . five cm cyst", "99.1, and 0.5 cm."),
        ("She is forty . Two days ago she fell .", "A 40-year-old fell 2 days ago."),
        ("four hundred four hundred milligrams", "400 mg."),
        ("A bottle and a half, for two and a half years.", "1.5 bottles, two-and-a-half years."),
        ("In May O six, and in the eighties.", "May 2006, and the 1980s."),
        ("He was nine. That was nine months ago.", "At 9 years."),
        ("Ich nehme 1.000 mg und zwei Komma fünf ml.", "1000 mg und 2,5 ml."),
        ("Veinticinco miligramos.", "25 mg."),
    ],
)
def test_a_true_number_has_no_mark(source, summary):
    assert unsupported_numbers(source, summary) == []


@pytest.mark.parametrize(
    ("source", "summary", "marks"),
    [
        ("It is point two five mg.", "It is 25 mg.", {"25": "number"}),
        ("It is 1,200 mg.", "It is 200 mg.", {"200": "number"}),
        ("It is one forty over ninety.", "It is 40/90.", {"40": "number"}),
        ("I am sixty four.", "She is sixty.", {"sixty": "number"}),
        ("Take 1/2 tablet.", "Take 2 tablets.", {"2": "number"}),
        ("Take half a tablet.", "Take one tablet.", {"one": "number"}),
        ("On May twenty first.", "On May twenty-second.", {"twenty-second": "number"}),
        ("I have a type two diabetes.", "Type I diabetes.", {"I": "number"}),
        ("Low B12.", "Low B6.", {"B6": "number"}),
        ("Low B12 in March.", "Takes 12 mg for 3 days.", {"12": "number", "3": "number"}),
        ("I take 75 µg.", "Takes 75 g.", {"75 g": "unit"}),
        ("For two or three weeks.", "For 2 months.", {"2 months": "unit"}),
        ("For a week.", "For 1 year.", {"1 year": "unit"}),
        ("Four times a day, for four kids.", "4 times a week.", {"4 times a week": "unit"}),
        ("Twice a day.", "Once a day.", {"Once": "number"}),
        ("Once a day, for type 2.", "Taken b.i.d.", {"b.i.d.": "number"}),
        ("Two packs a week.", "2 packs a day.", {"2 packs a day": "unit"}),
        ("It is 15 mg once a week.", "15 mg daily.", {"15 mg daily": "unit"}),
        ("It began 20 years ago.", "Takes 20 mg.", {"20": "number"}),
        ("Lasix 20 mg and 5 mg of Valium.", "Lasix 5 mg.", {"5": "number"}),
        ("I take atenolol 50 mg and warfarin.", "Warfarin 50 mg.", {"50": "number"}),
        ("My A1c is 7.", "A1c is 1.", {"1": "number"}),
        ("It was 39 degrees Celsius.", "39 °F.", {"39 °F": "unit"}),
        ("I take ten M G.", "Takes 10 mcg.", {"10 mcg": "unit"}),
        ("i am on zoloft 50 mg and lasix 20 mg", "Lasix 50 mg.", {"50": "number"}),
        ("Gout.", "1. Gout, pain score: 7. Rest.", {"7": "number"}),
        ("Tengo treinta y cinco años.", "Tiene treinta años.", {"treinta": "number"}),
    ],
)
def test_a_false_number_is_marked(source, summary, marks):
    assert {mark.text: mark.kind for mark in unsupported_numbers(source, summary)} == marks


def test_numbers_need_no_word_list():
    code = (
        "import sys; from summarize.evaluation.marks.numbers import unsupported_numbers as find; "
        "from summarize.data.facts import lexicon; assert find('Lasix 5 mg', 'Lasix 6 mg'); "
        "print({'hunspell', 'torch', 'nltk'} & {*sys.modules}, lexicon.drugs.cache_info().misses)"
    )
    assert succeed([sys.executable, "-c", code])[0] == "set() 0\n"


def test_the_source_is_not_read_for_a_summary_without_numbers(monkeypatch):
    monkeypatch.setattr(marks.numbers, "_evidence", None)
    assert unsupported_numbers("5 mg", "1. A cough, for a week.") == []


PIECES = "one two twenty hundred oh point half a and third second quarter past to mg day times "
PIECES += "every hours twice daily type II B 0 00 1 2 12 1,000 .5 1.2.3 ٣ ½ ² / : - . ( ) % İ of "
PIECES += "warfarin Lasix le vingt virgule un"
TEXTS = st.lists(st.sampled_from([*PIECES.split(), *" " * 30, "\n"]), max_size=30).map("".join)


@given(TEXTS, TEXTS)
def test_marks_are_places_in_the_summary_and_a_copy_has_none(source, summary):
    for mark in unsupported_numbers(source, summary):
        assert mark.text == summary[mark.start : mark.end] != ""
    assert unsupported_numbers(summary, summary) == []


def test_the_scale_of_a_rating_goes_without_saying():
    marks = [unsupported_numbers("It's an eight.", f"Pain {n}/10.") for n in (8, 6)]
    assert [[mark.text for mark in found] for found in marks] == [[], ["6"]]


@pytest.mark.parametrize("source", ["For your second problem, rest.", "Both knees hurt."])
def test_a_number_that_a_word_only_implies_supports_no_measure(source):
    assert [mark.text for mark in unsupported_numbers(source, "Back in 2 weeks.")] == ["2"]
    assert unsupported_numbers("Come back in a couple of weeks.", "Back in 2 weeks.") == []
