"""`average`: one model from the mean weights of several runs."""

from collections.abc import Sequence
from pathlib import Path

import torch

from summarize.config.schema import Inference
from summarize.decoding.torch_engine import load_engine
from summarize.models.embeddings import ADDED
from summarize.models.extras import read_extras
from summarize.models.loading import open_model, save_model
from summarize.reporting.card import averaged_card
from summarize.runs import averaged
from summarize.runs.destinations import check_model_folder, is_edited
from summarize.runs.run import Run
from summarize.runs.seeds import Seeds
from summarize.runtime.errors import UserError
from summarize.runtime.files import updating_folder
from summarize.runtime.logging import log
from summarize.runtime.processes import Processes


def average(names: Sequence[str], out: Path, overwrite: bool) -> list[Run]:
    """Write the mean of these runs' models, with the first's settings. Return the runs."""
    runs = [run for name in names for run in _runs_at(Path(name).expanduser())]
    _check_alike(runs)
    _check_same_data(runs)
    check_model_folder(out, "an averaged model", "averaged" in read_extras(out), overwrite)
    if is_edited(card := out / averaged.CARD, averaged.card_sha256(out)):
        raise UserError(
            f"{card} holds text of your own, which the new model's card would replace. Move it "
            "away, or choose another --out."
        )

    first = load_engine(str(runs[0].path), Inference.of(device="cpu"), Processes())
    for count, run in enumerate(runs[1:], 2):
        weights = open_model(str(run.path)).load_weights().state_dict()
        with torch.no_grad():
            for name, mean in first.model.named_parameters():
                mean.lerp_(weights[name], 1 / count)
    with updating_folder(out.resolve(), "config.json") as staging:
        save_model(first.model, first.codec, staging, averaged=len(runs))
        averaged.record(runs, averaged_card(runs), staging, out)
    if first.reranker:
        log.warning(
            f"A model folder holds no training text, so {out} reranks only while {runs[0].path} is "
            "kept beside it."
        )
    return runs


def _runs_at(path: Path) -> list[Run]:
    runs = Seeds(path).runs() or [Run(path)]
    for run in runs:
        if not run.exists():
            raise UserError(f"{path} is neither a run nor a folder of seeds. Check the path.")
        if not run.is_finished():
            raise UserError(f"{run.path} is not finished. Resume it, or name the others.")
    return runs


def _check_alike(runs: Sequence[Run]) -> None:
    """Refuse runs that began differently: their weights lie too far apart to be averaged."""
    if len(runs) < 2:
        raise UserError("There is only one run. Name several, or a folder of --seeds.")
    first = _starting_point(runs[0])
    for at, run in enumerate(runs[1:], 1):
        if any(run.path.samefile(earlier.path) for earlier in runs[:at]):
            raise UserError(f"{run.path} is named twice, and would count double. Name it once.")
        differing = next((key for key, v in _starting_point(run).items() if v != first[key]), None)
        if differing == ADDED:
            raise UserError(
                f"{run.path} added other characters to its tokenizer than {runs[0].path}, so their "
                "ids differ. Name runs that were trained on the same pairs."
            )
        if differing:
            raise UserError(
                f"{run.path} had another {differing} than {runs[0].path}, so their mean would be "
                "no model. Name runs that began alike."
            )


def _starting_point(run: Run) -> dict[str, object]:
    record, decoding = run.read_record(), run.read_config().decoding
    model = record["model"].get("sha256") or (record["model"]["name"], record["model"]["revision"])
    around = {"--prefix": decoding.prefix, "--prompt": decoding.prompt}
    return {"--model": model, **around, ADDED: record.get(ADDED, "")}


def _check_same_data(runs: Sequence[Run]) -> None:
    """Refuse runs that named the same data, if it changed between them."""
    firsts: dict[str, Run] = {}
    for run in runs:
        config, record = run.read_config(), run.read_record()
        named = repr((config.dataset, config.reading))
        first = run if record.get("data_objects") else firsts.setdefault(named, run)
        if first.read_record()["data"]["train"] != record["data"]["train"]:
            raise UserError(
                f"{first.path} and {run.path} both read {config.dataset.data}, but its training "
                "pairs changed between them. Train the older one again, or leave it out."
            )
