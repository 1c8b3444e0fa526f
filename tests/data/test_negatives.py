import json
from pathlib import Path

import pytest

from summarize import Pair, UserError, load_dataset
from summarize.data.corpus.negatives import FocusFinder
from tests.support import read_jsonl, steps, write_pairs

TRAIN = [
    Pair("my son has Lyme disease, any cure? thanks", "What are the treatments for Lyme disease?"),
    Pair("SUBJECT: gout\nwhat helps a toe with gout", "What are the treatments for gout?"),
    Pair("need a treatment for my migraine", "What are the treatments for migraines?"),
    Pair("is hashimotos thyroditis passed on", "Is Hashimoto's thyroiditis inherited?"),
    Pair("I cannot sleep at all", "What are the treatments for insomnia?"),
]


def test_the_focus_is_the_shared_phrase_and_not_the_wording_around_it():
    find = FocusFinder(TRAIN)
    found = [pair.faq[slice(*span)] if (span := find(pair)) else None for pair in TRAIN]
    assert found[:3] + found[4:] == ["Lyme disease", "gout", "migraines", None]
    assert found[3].startswith("Hashimoto")


def test_negatives_swap_in_only_other_training_foci_and_the_folder_is_whole(cli):
    write_pairs(Path("d/train.jsonl"), TRAIN)
    for name in ("val", "test"):
        write_pairs(Path(f"d/{name}.jsonl"), [("about measles", "What is measles?")])
    assert cli("negatives", "--data", "d", "--out", "n")[0] == 0
    rows = read_jsonl(Path("n/contrast.perturb"))
    foci = {row["focus"][0] for row in rows}
    for row in rows:
        (own,) = row["focus"]
        assert sorted(row["peturbations"]) == sorted(
            row["faq"].replace(own, f) for f in foci - {own}
        )
    assert (len(foci), read_jsonl(Path("n/contrast.noperturb"))) == (4, [TRAIN[4]._asdict()])
    assert list(map(sorted, load_dataset("n"))) == list(map(sorted, load_dataset("d")))
    assert "--overwrite" in cli("negatives", "--data", "d", "--out", "n")[2]


def test_a_lone_file_gives_no_held_out_focus_away(cli):
    pairs = [Pair(f"tell me about drug{n} please", f"Is drug{n} safe?") for n in range(60)]
    cli("negatives", "--data", write_pairs(Path("a.jsonl"), pairs), "--out", "n")
    train, val, test = load_dataset("a.jsonl")
    assert load_dataset("n") == (train, val, test)
    written = {
        text for row in read_jsonl(Path("n/contrast.perturb")) for text in row["peturbations"]
    }
    assert written == {pair.faq for pair in train}


def test_written_negatives_train_as_those_made_on_the_spot(cli, train, data, capsys):
    cli("negatives", "--data", data, "--out", "n")
    write_pairs(Path("same-order.jsonl"), load_dataset("n")[0])
    given = train(out="given", data="n", recipe="qfcl", contrast_negatives=2)
    assert "The data has hard negatives" in capsys.readouterr().err
    made = train(data="same-order.jsonl", val_data=data, recipe="qfcl", contrast_negatives=2)
    assert "Found a focus to swap" in capsys.readouterr().err
    assert steps(given, "losses") == steps(made, "losses")


def test_files_from_qfcls_own_tools_are_used_and_checked(train, data):
    def run(negatives, **settings):
        row = {"chq": "word1 drug1", "faq": "drug1", "focus": ["drug1"], "peturbations": negatives}
        write_pairs(Path("q/contrast.nopeturb"), [("word2 drug2", "drug2")])
        Path("q/contrast.peturb").write_text(json.dumps(row) + "\n")
        found = train(data="q", val_data=data, recipe="qfcl", **settings)
        return steps(found, "losses")[0]["hard"]

    assert (
        0 < run(["drug3"], out="a") == run(["drug3", "drug1"], out="b") != run(["word5"], out="c")
    )
    with pytest.raises(UserError, match="negatives data has other texts"):
        run(["drug4"], out="a", resume=True)
    with pytest.raises(UserError, match=r"contrast\.peturb, line 1: .* not a list of texts"):
        run("drug3")
