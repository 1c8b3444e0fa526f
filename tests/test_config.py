import re
from pathlib import Path

import pytest

import summarize
from summarize import config
from summarize.config import Config
from summarize.config_loading import load_config
from summarize.runtime.errors import UserError
from tests.support import ROOT


def test_a_flag_beats_the_file_which_beats_the_recipe_which_beats_the_default():
    Path("c.toml").write_text("beams = 2\nbatch-size = 3\nlr = 0.5\n")
    found = load_config({"lr": "0.25", "beams": None}, "c.toml")
    assert (found.lr, found.beams, found.batch_size) == (0.25, 2, 3)
    assert (Config().beams, load_config({}).beams, found.seed) == (None, 4, 42)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs = 3", "c.toml: There is no setting epocs. Did you mean epochs?"),
        ("epochs = true", "c.toml: epochs should not be true or false"),
        ("epochs = 0", "greater than 0"),
        ("lr = nan", "finite"),
        ("lr = [1e-4, 1e-5]", "use `summarize sweep`"),
        ("\nepochs 3", "line 2"),
        ("epochs\xa0= 3", "in 'epochs\\xa0= 3'"),
        ("batch_size = 1\nbatch-size = 2", "twice"),
        ("recipe = '../x'", "Choose from: best, plain, qfcl"),
        ("recipe = 'best'\npatience = 2", "last, which --recipe best sets, keeps any"),
    ],
)
def test_a_bad_setting_is_named(text, message):
    Path("c.toml").write_text(text)
    with pytest.raises(UserError, match=re.escape(message)):
        load_config({}, "c.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_file_saved_otherwise_gives_the_same_settings(encoding, end):
    Path("c.toml").write_bytes(f'Prefix = "résumé: "{end}EPOCHS = 2{end}'.encode(encoding))
    assert load_config({}, "c.toml") == load_config({"prefix": "résumé: ", "epochs": 2})


def test_saved_settings_read_back_the_same_without_their_destination():
    given = load_config({"prefix": 'say "é"\n', "out": "x", "overwrite": True, "lr": 3e-5})
    Path("c.toml").write_text(given.to_toml(), encoding="utf-8")
    assert load_config({}, "c.toml") == given.model_copy(update={"out": None, "overwrite": False})


def test_a_recipe_that_a_runs_config_would_undo_is_warned_of(capsys):
    Path("c.toml").write_text(load_config({"epochs": 3}).to_toml())
    load_config({"recipe": "plain", "beams": 2}, "c.toml")
    assert capsys.readouterr().err == ""
    assert load_config({"recipe": "best", "average_last": 0.5}, "c.toml").label_smoothing == 0
    named = "its epoch_factor, label_smoothing, select_by, rerank, epochs beat --recipe best"
    assert named in capsys.readouterr().err
    Path("run.toml").write_text(load_config({"epochs": 3, "max_tokens": 9}).to_toml())
    with pytest.raises(UserError, match="epochs beat --recipe best"):
        load_config({"recipe": "best"}, "run.toml")


def test_the_manual_names_every_setting_and_every_export():
    manual = "".join(
        (ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("settings", "methods")
    )
    assert [name for name in Config.model_fields if f"`{config.flag(name)}`" not in manual] == []
    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [n for n in summarize.__all__ if getattr(summarize, n).__name__ not in manual] == []


def test_the_manual_gives_each_fixed_default():
    rows = "".join(
        (ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("settings", "methods")
    )
    given = dict(re.findall(r"^\| `(--[\w-]+)` \| `?([\w./,-]*)", rows, re.MULTILINE))
    for name, field in Config.model_fields.items():
        if field.default is not None and (shown := given.get(config.flag(name))) is not None:
            shown = {"off": "false"}.get(shown, shown.replace(",", ""))
            assert getattr(config.parse(Config, {name: shown}), name) == field.default, name


def test_every_link_in_the_manual_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.is_file(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, file, anchor)


def test_the_settings_of_a_run_from_the_first_release_keep_its_rules():
    assert load_config({}, ROOT / "tests/stored/version-1/finished/config.toml").rules == 1
    Path("own.toml").write_text("epochs = 2")
    Path("saved.toml").write_text(load_config({}).to_toml())
    assert [load_config({}, name).rules for name in ("own.toml", "saved.toml")] == [2, 2]
