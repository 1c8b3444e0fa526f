import pytest
from hypothesis import given
from hypothesis import strategies as st

from summarize import unsupported

NOTE = """CHIEF COMPLAINT
History of Present Illness
Assessment and Plan: Will continue Physical Therapy. Father is well. Head: normocephalic.
Patient doesn't have dyspnea or hematochezia, and is nontender. Followup on NSAIDs and EtOH."""


@pytest.mark.parametrize(
    ("source", "summary"),
    [
        ("My knee hurts.", NOTE),
        ("The colour of the oedema.", "The color of the edema."),
        ("A tumor, and anemia.", "A tumour, and anaemia. She was hospitalised."),
        ("Renée flew to Malmö.", "Renee's trip to MALMO."),
        ("i saw ingrid about my ozempic", "She saw Ingrid about Ozempic."),
        ("I take Advil.", "Takes ibuprofen."),
        ("I take amlodapine.", "Takes amlodipine."),
        ("We train a glorbnet, or a Flim Flam.", "Glorbnets and FlimFlam."),
        ("It was on 04/09.", "It was in April."),
        ("Ich habe seit gestern Husten.", "Der Patient klagt über starke Beschwerden."),
        ("Boli mnie kolano od wczoraj.", "Pacjent zgłasza silny problem ze stawem."),
        ("боль в колене", "Жалобы на сустав"),
    ],
)
def test_other_spellings_ordinary_words_and_other_languages_have_no_marks(source, summary):
    assert unsupported(source, summary) == []


@pytest.mark.parametrize(
    ("source", "summary", "marks"),
    [
        ("Anna signs it.", "Oliver signs it in Lisbon.", {"Oliver": "name", "Lisbon": "name"}),
        ("Anna signs it.", "John signs it for Dr. Brown.", {"John": "name", "Brown": "name"}),
        ("Anna signs it.", "Thandiwe signs it.", {"Thandiwe": "name"}),
        ("I take Advil.", "Takes aspirin and lasix.", {"aspirin": "name", "lasix": "name"}),
        ("It was on May ninth.", "It was on June 9.", {"June": "name"}),
        ("I take simvastatin.", "Simvavastatin.", {"Simvavastatin": "word"}),
        ("I have bursitis and herpes.", "Bursiti, herpe.", {"Bursiti": "word", "herpe": "word"}),
        ("I have hypertension.", "She has hypertention.", {"hypertention": "word"}),
        ("My knee hurts.", "The knee is snorfulated.", {"snorfulated": "word"}),
        ("Je tousse depuis une semaine.", "Une toux, selon Pierre.", {"Pierre": "name"}),
    ],
)
def test_names_and_made_up_words_are_marked(source, summary, marks):
    assert {mark.text: mark.kind for mark in unsupported(source, summary)} == marks


def test_marks_of_all_kinds_come_in_the_order_of_the_summary():
    found = unsupported("Anna takes 5 mcg of digoxin.", "🙂 Oliver takes 5 mg of digoxxin, or 9.")
    assert found == [
        ("Oliver", 2, 8, "name"),
        ("5 mg", 15, 19, "unit"),
        ("digoxxin", 23, 31, "word"),
        ("9", 36, 37, "number"),
    ]


@given(st.text(), st.text())
def test_any_text_can_be_marked(source, summary):
    assert all(m.text == summary[m.start : m.end] for m in unsupported(source, summary))
    assert unsupported(summary, summary) == []
