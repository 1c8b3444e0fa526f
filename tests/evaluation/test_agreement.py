"""The script behind the table in docs/faithfulness.md."""

import os
import runpy
import sys
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.mark.skipif("PUBLISHED" not in os.environ, reason="PUBLISHED names no folder of real data")
def test_the_documented_rows_that_need_no_model_are_what_the_script_prints(monkeypatch, capsys):
    def figures(table):
        return {tuple(map(str.strip, line.split("|")[1:6])) for line in table.splitlines()}

    folder = Path(os.environ["PUBLISHED"], "mts-judgements")
    monkeypatch.setattr(sys, "argv", ["script", str(folder), "--metrics", "chrf"])
    runpy.run_path(str(ROOT / "scripts" / "metric_agreement.py"), run_name="__main__")
    header, _, *rows = capsys.readouterr().out.splitlines()
    documented = figures((ROOT / "docs" / "faithfulness.md").read_text(encoding="utf-8"))
    assert len(rows) == 4
    assert figures("\n".join([header, *rows])) <= documented
