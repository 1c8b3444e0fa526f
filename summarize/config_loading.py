"""Where a setting's value comes from: a flag, a TOML file, the recipe, or its default."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from summarize import migrations
from summarize.config import Config, is_tuple, parse, recipe_settings
from summarize.runtime.encoding import decode
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log

_MOST_BYTES = 1_000_000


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


def is_axis(name: str, value: Any) -> bool:
    """Whether a value is a sweep's list. A setting that takes a list needs a list of lists."""
    field = Config.model_fields.get(name)
    if not (field and isinstance(value, list)):
        return False
    return not is_tuple(field.annotation) or any(isinstance(one, list) for one in value)


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read and check a TOML file of settings."""
    values = read_unchecked(path)
    try:
        parse(Config, values, str(path))
    except UserError as error:
        if any(is_axis(name, value) for name, value in values.items()):
            raise UserError(
                f"{error}\nTo try each value of a list, use `summarize sweep`."
            ) from None
        raise
    return values


def read_unchecked(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    if len(content) > _MOST_BYTES:
        raise UserError(f"{path} is past the limit of 1 MB for settings. Check --config.")
    return _from_toml(re.sub(r"\r\n?", "\n", decode(content, str(path))), str(path))


def _check_recipe(recipe: str, saved: Mapping[str, Any], file: object, is_runs: bool) -> None:
    """Warn of a file's lines that beat --recipe. Refuse a run's own, which nobody chose."""
    wanted = recipe_settings(recipe)
    undone = [name for name, value in wanted.items() if saved.get(name, value) != value]
    undone += ["epochs"] if "epoch_factor" in wanted and "epochs" in saved else []
    if undone:
        message = (
            f"{file} is for another recipe, and its {', '.join(undone)} beat --recipe {recipe}. "
            "Remove those lines from a copy of it to let the recipe decide."
        )
        if is_runs:
            raise UserError(message)
        log.warning(message)


def given_settings(
    flags: Mapping[str, Any],
    file: str | os.PathLike[str] | None = None,
    read: Callable[[str | os.PathLike[str]], dict[str, Any]] = read_settings,
) -> dict[str, Any]:
    """Merge what the user chose. A flag beats the file."""
    saved = read(file) if file is not None else {}
    # A run's own file has every setting with a default, and the first release had no `rules`.
    is_runs = saved.keys() >= {"recipe", "max_val_samples", "gradient_checkpointing", "max_tokens"}
    if is_runs:
        assert file is not None
        saved = migrations.run_settings({"rules": 1} | saved, Path(file).expanduser().parent)
    flagged = {name: value for name, value in flags.items() if value is not None}
    if "recipe" in saved and flagged.get("recipe", saved["recipe"]) != saved["recipe"]:
        left = {name: value for name, value in saved.items() if name not in flagged}
        _check_recipe(flagged["recipe"], left, file, is_runs)
    return saved | flagged


def load_config(flags: Mapping[str, Any], file: str | os.PathLike[str] | None = None) -> Config:
    """Complete what the user chose with the recipe, and then with the defaults."""
    given = given_settings(flags, file)
    config = parse(Config, recipe_settings(parse(Config, given).recipe) | given)
    if config.samples and "beams" not in given:  # A recipe's beams are for searching.
        config = config.model_copy(update={"beams": 1})
    if config.patience and config.select_by == "last":
        why = "" if "select_by" in given else f", which --recipe {config.recipe} sets,"
        raise UserError(
            f"--patience waits for a better model, but --select-by last{why} keeps any. "
            "Pass --select-by rougeL, or leave --patience out."
        )
    return config
