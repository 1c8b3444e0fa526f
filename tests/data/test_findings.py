import json
from dataclasses import asdict

import pytest

from summarize.data.findings import Finding
from tests.support import restored

LOST = Finding("unknown_characters", 2, {"total": 9, "subject": "sources"}, quoted="'{ж}' in 2")
BARE = "2 of 9 sources hold text that this tokenizer turns into <unk>. Replace it, or use a BART"


@pytest.mark.parametrize("saved", [json.loads(json.dumps(asdict(LOST))), None, {"kind": "tuned"}])
def test_a_saved_finding_reads_as_it_did_and_can_leave_out_what_it_quotes(saved):
    found = restored(LOST.text(), saved)
    assert (found.text(), "<unk>: '{ж}' in 2." in found.text()) == (LOST.text(), True)
    assert found.text(quoting=False) == f"{BARE} model."


def test_a_file_name_that_looks_like_a_quotation_is_left_alone():
    place = "<unk>: {0}. Replace it"
    skipped = Finding("skipped", 1, {"subject": "row"}, [place])
    assert place in restored(skipped.text(), asdict(skipped)).text(quoting=False)
