import pytest
from hypothesis import given
from hypothesis import strategies as st

from summarize.data.pairs import Pair
from summarize.data.tokens.ragged import Ragged
from summarize.decoding.guard import Guard
from summarize.decoding.guard.editing import without_claims, without_loops

VISIT = "I take metformin five hundred milligrams and lisinopril 10 mg. My knee hurts."
DENIES = "She denies fever and chills."


def without_faults(summary):
    return without_claims(summary, lambda text: Guard().faults(VISIT, text))


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("Knee pain, pain, pain, pain.", "Knee pain."),
        ("Take 5 mg 5 mg 5 mg 5 mg", "Take 5 mg"),
        ("No. No. No.", "No."),
        (f"{DENIES} It hurts. {DENIES} She denies fever and chills", f"{DENIES} It hurts."),
        ("Rest.\n\nIce it.\n\nRest.\n\nIce it.\n\nPLAN\nWalk.", "Rest.\n\nIce it.\n\nPLAN\nWalk."),
        (
            f"{DENIES}\n\nA\n\n{DENIES}\n\nB\n\n{DENIES}\n\nC",
            f"{DENIES}\n\nA\n\n{DENIES}\n\nB\n\nC",
        ),
        ("1. Gout.\n2. Gout.\n3. Gout.", "1. Gout."),
        (f"Lungs: {DENIES}\nHeart: {DENIES}", f"Lungs: {DENIES}"),
        ("PLAN\n\nA\n\nPLAN\n\nB\n\nPLAN\n\nC", "PLAN\n\nA\n\nPLAN\n\nB\n\nC"),
        ("Unremarkable, unremarkable, unremarkable, unre", "Unremarkable"),
        (f"{DENIES} She denies chills or fever, or fever.", DENIES),
        ("Take 4 mg/mg/mg/mg/mg daily.", "Take 4 mg daily."),
        (f"{DENIES} 1. Gout.\n{DENIES}\n2. Gout.\n{DENIES} Rest.", f"{DENIES} 1. Gout.\nRest."),
        (
            "".join(f"{part}: Reports knee pain.\n" for part in ("Eyes", "Ears", "Nose", "Skin")),
            "Eyes: Reports knee pain.\nEars: Reports knee pain.\nNose: Reports knee pain.",
        ),
        ("膝盖痛痛痛痛痛", "膝盖痛"),
    ],
)
def test_a_loop_is_taken_out(summary, expected):
    assert without_loops(VISIT, summary) == expected


@pytest.mark.parametrize(
    "summary",
    [
        "40 mg daily for 3 days, then 30 mg daily for 3 days, then 20 mg daily for 3 days.",
        "Take 20 mg for 10 days, then 3 mg. Take 10 mg for 3 days.",
        "She has no fever and chills. He has no fever and chills. She has fever and chills.",
        "Take 1-1-1 from 10/10/10, up to 1,000,000,000 units.",
        "Eyes: Normal.\nEars: Normal.\nNose: Normal.\nSkin: Normal.",
        "Left knee:\nNo effusion.\nRight knee:\nNo effusion.",
        f"HISTORY\n\n{DENIES}\n\nPLAN\n\n{DENIES}",
        "It is very, very sore. Call 555555555 about hahahaha.",
    ],
)
def test_a_writers_repeats_stay(summary):
    assert without_loops(VISIT, summary) == summary


def test_whatever_the_source_repeats_may_be_repeated_as_often():
    dose = "Take 800 mg 3 times a day. "
    assert without_loops(dose * 3, (dose * 3).strip()) == (dose * 3).strip()
    assert without_loops(dose * 3, (dose * 9).strip()) == (dose * 3).strip()


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("She has eczema, hives, and hives.", "She has eczema, hives."),
        ("No skin cancer, skin cancer, gout, or gout. Rest.", "No skin cancer, gout. Rest."),
        (
            "Significant for heart disease, gout, and heart disease",
            "Significant for heart disease, gout",
        ),
        ("Chest x-ray and chest x-ray.\nRest.", "Chest x-ray.\nRest."),
    ],
)
def test_a_list_has_each_item_once(summary, expected):
    assert without_loops(VISIT, summary) == expected


@pytest.mark.parametrize(
    "summary",
    [
        "Mother had diabetes, and father had gout and diabetes.",
        "Mother: diabetes. Father: gout and diabetes.",
        "No fever. She has chills and fever.",
        "The scores are nine and nine.",
        "Reflexes are 2 and 2.",
        "It gets worse and worse.",
        "Pain in the left knee and right knee.",
    ],
)
def test_an_item_of_another_list_a_number_and_the_sources_own_repeat_stay(summary):
    assert without_loops("My knee is worse and worse.", summary) == summary


@given(st.lists(st.sampled_from(["knee", "5 mg", "hurts.", "Rest,", "no\n", "10", "A.\n\n"])))
def test_editing_only_takes_words_out(words):
    summary = " ".join(words)
    left = iter(summary.replace(".", "").replace(",", "").split())
    edited = without_faults(without_loops(VISIT, summary))[0]
    assert all(word in left for word in edited.replace(".", "").replace(",", "").split())
    assert bool(edited.strip()) == bool(words)


@pytest.mark.parametrize(
    ("summary", "expected", "left_out"),
    [
        ("A 45-year-old woman has knee pain.", "A woman has knee pain.", "45-year-old"),
        ("He is a pleasant 53-year-old man.", "He is a pleasant man.", "53-year-old"),
        ("She is an 80-year-old woman.", "She is a woman.", "80-year-old"),
        (
            "Knee pain. She is a 45-year-old who walks.",
            "Knee pain.",
            "She is a 45-year-old who walks.",
        ),
        ("If BP is over 140, stop it. Knee pain.", "Knee pain.", "If BP is over 140, stop it."),
        ("Knee pain.\nBack in six weeks.\n\nPLAN", "Knee pain.\n\nPLAN", "Back in six weeks."),
        ("Take 20 mg p.o. daily. Knee pain.", "Knee pain.", "Take 20 mg p.o. daily."),
        ("1. Knee pain.\n2. Aspirin 81 mg.", "1. Knee pain.", "2. Aspirin 81 mg."),
        ("Metformin 10 mg. Knee pain.", "Knee pain.", "Metformin 10 mg."),
    ],
)
def test_a_claim_with_an_unsupported_number_is_left_out_whole(summary, expected, left_out):
    assert without_faults(summary) == (expected, (left_out,))


@pytest.mark.parametrize("summary", ["Metformin 500 mg. Knee pain.", "Metformin 850 mg."])
def test_a_supported_number_stays_and_so_does_the_only_sentence(summary):
    assert without_faults(summary) == (summary, ())


@pytest.mark.parametrize("guard", [Guard(), Guard(drops_numbers=False)])
def test_a_claim_with_a_misspelt_copy_is_left_out(guard):
    found = guard.choose(VISIT, ["Knee pain. She takes metforormin."], bool)
    assert (found.text, found.left_out) == ("Knee pain.", ("She takes metforormin.",))


@pytest.mark.parametrize(
    ("source", "summary"),
    [
        (VISIT, "Knee pain. She is not obtunded."),
        (VISIT, "She takes metforormin."),
        ("I take metforormin. My knee hurts.", "Knee pain. She takes metformin."),
        ("I take metforormin. My knee hurts.", "Knee pain. She takes metforormin."),
    ],
)
def test_a_rare_word_a_correction_and_the_only_sentence_stay(source, summary):
    assert Guard().choose(source, [summary], bool).text == summary


def chosen(*beams, guard=None, fits=bool):
    return (guard or Guard()).choose(VISIT, beams, fits).text


def test_another_beam_serves_only_if_it_trades_no_value():
    assert chosen("Aspirin 81 mg.", "Aspirin 10 mg.", "Aspirin daily.") == "Aspirin 81 mg."
    assert chosen("Aspirin 81 mg.", "Aspirin 10 mg.", "Back pain.", "Aspirin.") == "Aspirin."
    assert (
        chosen("It is five hundred and six.", "It is five hundred.")
        == "It is five hundred and six."
    )
    assert chosen("Metformin 500 mg for 3 days.", "Metformin 500 mg.") == "Metformin 500 mg."
    assert Guard().choose("My B12 is low.", ["Low B6.", "Low B12."], bool).text == "Low B6."


def test_a_users_minimum_length_outranks_an_edit():
    summary = "Knee pain. Back in six weeks."
    assert chosen(summary) == "Knee pain."
    assert chosen(summary, fits=lambda text: len(text) > 20) == summary


def fitted(pairs):
    rows = [
        Ragged.of([[0] * len(text.split()) for text in side]) for side in zip(*pairs, strict=True)
    ]
    return Guard.fit([Pair(*pair) for pair in pairs], *(side.lengths for side in rows))


def test_where_summaries_add_up_their_sources_a_number_is_only_marked():
    def bill(n):
        return " ".join(f"Item {letter} costs {n + at}." for at, letter in enumerate("pqrstu"))

    sums = fitted([(bill(n), f"{bill(n)} The total is {6 * n + 15}.") for n in range(10, 30)])
    copies = fitted([(bill(n), bill(n)) for n in range(10, 30)])
    summary = "Knee pain. The total is 510."
    assert [chosen(summary, guard=guard) for guard in (sums, copies)] == [summary, "Knee pain."]


def test_where_summaries_repeat_themselves_as_many_repeats_are_allowed():
    guard = fitted([(VISIT, "Bad, bad, bad."), (VISIT, "Fine.")])
    assert chosen("Sore, sore, sore.", guard=guard) == "Sore, sore, sore."
    assert chosen("Sore, sore, sore, sore, sore.", guard=guard) == "Sore."


def test_the_expected_length_follows_a_short_source_and_is_capped_for_a_long_one():
    def expected(words):
        guard = fitted([("word " * 4 * words, " ".join(f"w{n}" for n in range(words)))] * 4)
        return guard.expected_lengths(Ragged.of([[0] * 8, [0] * 100, [0] * 4000])).tolist()

    assert (expected(80), expected(20)) == ([2, 25, 80], [0, 0, 0])


def test_a_blend_of_a_sources_drug_and_another_word_goes():
    blend = "He has lisinipidemia."
    assert without_faults(f"Knee pain. {blend}") == ("Knee pain.", (blend,))
