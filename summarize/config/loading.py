"""Where a setting's value comes from: a flag, a TOML file, the recipe, or its default."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from summarize.config import migrations
from summarize.config.schema import Config, is_tuple, parse, recipe_settings
from summarize.runtime.errors import UserError
from summarize.runtime.files import decode
from summarize.runtime.logging import log

FORMAT_VERSION = 2
_MAX_BYTES = 1_000_000
# A run's config.toml has these, and a file that somebody wrote hardly ever does.
_SELDOM_TYPED = {"no_test", "max_val_samples", "max_tokens"}


def load_config(flags: Mapping[str, Any], file: str | os.PathLike[str] | None = None) -> Config:
    """Complete what the user chose with the recipe, and then with the defaults."""
    given = given_settings(flags, file)
    config = parse(Config, recipe_settings(parse(Config, given).learning.recipe) | given)
    if config.decoding.samples and "beams" not in given:  # A recipe's beams are for searching.
        config = config.changed(beams=1)
    if config.decoding.shots:
        raise UserError(
            "--shots is for prompting a model, and training shows it every pair. Leave it out, or "
            "use `summarize evaluate`."
        )
    learning = config.learning
    if learning.patience and learning.select_by == "last":
        why = "" if "select_by" in given else f", which --recipe {learning.recipe} sets,"
        raise UserError(
            f"--patience waits for a better model, but --select-by last{why} keeps any. "
            "Pass --select-by rougeL, or leave --patience out."
        )
    if learning.patience and config.dataset.train_on_val:
        raise UserError(
            "--train-on-val holds no pairs out, and --patience needs some. Leave one of them out."
        )
    return config


def given_settings(
    flags: Mapping[str, Any], file: str | os.PathLike[str] | None = None, is_grid: bool = False
) -> dict[str, Any]:
    """Merge the flags with the settings of `file`. A flag wins. A grid's values may be lists."""
    saved = read_settings(file) if file is not None else {}
    if not is_grid:
        _check_values(saved, str(file))
    flagged = {name: value for name, value in flags.items() if value is not None}
    if "recipe" in saved and flagged.get("recipe", saved["recipe"]) != saved["recipe"]:
        _check_recipe(flagged, saved, str(file))
    return saved | flagged


def read_settings(path: str | os.PathLike[str], same_run: bool = False) -> dict[str, Any]:
    """Read a TOML file of settings: for a new run, or with `same_run` for the run beside it."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    if len(content) > _MAX_BYTES:
        raise UserError(f"{path} is past the limit of 1 MB for settings. Check --config.")
    values = _from_toml(re.sub(r"\r\n?", "\n", decode(content, str(path))), str(path))
    if (version := values.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. "
            "Upgrade summarize."
        )
    return migrations.settings_file(values, Path(path).expanduser().parent, same_run)


def to_toml(settings: Mapping[str, Any]) -> str:
    """Return the text of a TOML file with the settings and the format version."""
    return tomli_w.dumps({"format_version": FORMAT_VERSION, **settings})


def is_axis(name: str, value: Any) -> bool:
    """Whether a value is a sweep's list. A setting that takes a list needs a list of lists."""
    field = Config.fields().get(name)
    if not (field and isinstance(value, list)):
        return False
    return not is_tuple(field.annotation) or any(isinstance(one, list) for one in value)


def _from_toml(text: str, origin: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Quoted as Python would, so that a no-break space shows.
        at = re.search(r"at line (\d+)", str(error))
        line = " in " + repr(text.split("\n")[int(at[1]) - 1][:80]) if at else ""
        raise UserError(
            f"{origin} is not valid TOML: {error}{line}. Write `name = value`."
        ) from None
    except (RecursionError, ValueError):
        raise UserError(
            f"{origin} has a value too deep or too long. Write `name = value`."
        ) from None
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(values) < len(table):
        raise UserError(f"{origin} gives one setting twice, spelt in two ways. Remove one.")
    return values


def _check_values(values: Mapping[str, Any], file: str) -> None:
    try:
        parse(Config, values, file)
    except UserError as error:
        is_grid = any(is_axis(name, value) for name, value in values.items())
        advice = "\nTo try each value of a list, use `summarize sweep`." if is_grid else ""
        raise UserError(f"{error}{advice}") from None


def _check_recipe(flagged: Mapping[str, Any], saved: Mapping[str, Any], file: str) -> None:
    """Warn of lines in `file` that beat --recipe, or refuse them if `train` wrote the file."""
    wanted = recipe_settings(recipe := flagged["recipe"])
    undone = [name for name, value in wanted.items() if saved.get(name, value) != value]
    undone += ["epochs"] if "epoch_factor" in wanted and "epochs" in saved else []
    if undone := [name for name in undone if name not in flagged]:
        message = (
            f"{file} is for another recipe, and its {', '.join(undone)} beat --recipe {recipe}. "
            "Remove those lines from a copy of it to let the recipe decide."
        )
        if saved.keys() >= _SELDOM_TYPED:
            raise UserError(message)
        log.warning(message)
