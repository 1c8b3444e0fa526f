import re
from pathlib import Path

import pytest
import tomli_w

import summarize
from summarize.config import schema
from summarize.config.loading import load_config, to_toml
from summarize.config.schema import Config
from summarize.runtime.errors import UserError
from tests.support import ROOT


def test_a_flag_beats_the_file_which_beats_the_recipe_which_beats_the_default():
    Path("c.toml").write_text("beams = 2\nbatch-size = 3\nlr = 0.5\n")
    found = load_config({"lr": "0.25", "beams": None}, "c.toml")
    assert (found.learning.lr, found.decoding.beams, found.learning.batch_size) == (0.25, 2, 3)
    assert (Config().decoding.beams, load_config({}).decoding.beams, found.learning.seed) == (
        None,
        4,
        42,
    )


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
        ("recipe = '../x'", "Choose from: best, faithful, plain, qfcl"),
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
    Path("c.toml").write_text(to_toml(given.saved), encoding="utf-8")
    assert load_config({}, "c.toml").flat() == given.flat() | {"out": None, "overwrite": False}


def test_a_recipe_that_a_runs_config_would_undo_is_warned_of(capsys):
    Path("c.toml").write_text(to_toml(load_config({"epochs": 3}).saved))
    load_config({"recipe": "plain", "beams": 2}, "c.toml")
    assert capsys.readouterr().err == ""
    assert (
        load_config({"recipe": "best", "average_last": 0.5}, "c.toml").methods.label_smoothing == 0
    )
    named = "its epoch_factor, label_smoothing, select_by, rerank, epochs beat --recipe best"
    assert named in capsys.readouterr().err
    Path("run.toml").write_text(to_toml(load_config({"epochs": 3, "max_tokens": 9}).saved))
    with pytest.raises(UserError, match="epochs beat --recipe best"):
        load_config({"recipe": "best"}, "run.toml")


def test_the_manual_names_every_setting_and_every_export():
    manual = "".join(
        (ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("settings", "methods")
    )
    assert [name for name in Config.fields() if f"`{schema.flag(name)}`" not in manual] == []
    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [n for n in summarize.__all__ if getattr(summarize, n).__name__ not in manual] == []


def test_the_manual_gives_each_fixed_default():
    rows = "".join(
        (ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("settings", "methods")
    )
    given = dict(re.findall(r"^\| `(--[\w-]+)` \| `?([\w./,-]*)", rows, re.MULTILINE))
    for name, field in Config.fields().items():
        if field.default is not None and (shown := given.get(schema.flag(name))) is not None:
            shown = {"off": "false"}.get(shown, shown.replace(",", ""))
            assert Config.of(**{name: shown}).flat()[name] == field.default, name


def test_every_link_in_the_manual_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.is_file(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (page.name, file, anchor)


def test_only_a_runs_own_file_is_migrated():
    stored = load_config({}, ROOT / "tests/stored/version-1/finished/config.toml")
    assert (stored.reading.keep_marks, stored.decoding.guard) == (True, True)
    typed = {"recipe": "plain", "max_val_samples": 9, "gradient_checkpointing": True}
    typed |= {"max_tokens": 9, "max_target_length": 99, "no_repeat_ngram_size": 3}
    Path("own.toml").write_text(tomli_w.dumps(typed | {"rules": 2}))
    assert load_config({}, "own.toml") == load_config(typed)


def test_a_later_releases_file_is_refused_by_its_format():
    Path("c.toml").write_text("format_version = 3\nnew_setting = 1")
    with pytest.raises(UserError, match=r"format version 3.*Upgrade"):
        load_config({}, "c.toml")
