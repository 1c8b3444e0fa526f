"""`inspect`: the audit of data as it stands, with nothing left out or capped."""

from contextlib import suppress
from typing import Any, NamedTuple

from summarize.config.schema import Config
from summarize.data.audit import Audit, audit_pairs
from summarize.data.corpus.layout import SPLITS, WHOLE, find
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.split_fields import GroupedPairs
from summarize.data.corpus.splits import divide, read_split
from summarize.data.findings import Finding, messages_of, warn
from summarize.data.pairs import Pairs
from summarize.data.tokens.cached import SplitTokens
from summarize.data.tokens.tokenizing import tokenize_splits
from summarize.models.extras import trained_reading
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.training import starting_model


class InspectedData(NamedTuple):
    """The pairs of each split, and the findings from reading them.

    A lone file is the one split `WHOLE`. `undivided` then has its pairs with their groups.
    """

    splits: dict[str, Pairs]
    findings: list[Finding]
    undivided: GroupedPairs | None


def read_all(data: str, config: Config) -> InspectedData:
    """Read each split that the data has, without drawing any."""
    named = {"val": config.dataset.val_data, "test": config.dataset.test_data}
    apart = {name: path for name, path in named.items() if path}
    is_model_named = "model" in config.learning.model_fields_set
    reader = Reader(
        config.reading, trained_reading(config.learning.model) if is_model_named else None
    )
    main, found = find(data, config.reading, apart=apart), {}
    is_lone, by = main.is_whole and not apart, config.dataset.split_by
    if by and not is_lone:
        raise UserError("`inspect` takes --split-by only for a lone file, which it then splits.")
    if main.is_whole or main.has("train") or not main.parts:
        rows = reader.grouped(main.split("train"), by, marked=main.is_whole, drawn=is_lone)
        if by and not rows.groups.any():
            raise UserError(f"{main.name} has no field {by!r}. Name another with --split-by.")
        if "train" not in (found := rows.marked()):
            found = {WHOLE if is_lone else "train": rows}
    for name in named:
        if name in apart or main.has(name):
            layout = find(apart[name], config.reading) if name in apart else main
            found[name] = read_split(layout, name, reader)
    reader.check_target_fields()

    splits = {name: found[name].pairs for name in (WHOLE, *SPLITS) if name in found}
    if "train" in splits:
        splits["train"] = splits["train"].for_training()
        for name in (name for name in named if name in found):
            reader.findings += found["train"].group_leaks(found[name], name)
    elif WHOLE in splits and config.reading.target_list == "references":
        splits[WHOLE] = splits[WHOLE].for_training()
    return InspectedData(splits, reader.findings, found.get(WHOLE))


def inspect(config: Config, read: InspectedData) -> dict[str, Any]:
    """Audit the splits and count their tokens. Return the result that `inspect --json` prints."""
    from summarize.models.embeddings import with_characters  # These import torch.
    from summarize.models.loading import open_model

    splits, findings, undivided = read
    audit, model = audit_pairs(splits), None
    if undivided:
        _add_drawn_leaks(audit, undivided, config)
    learnt = {"train": splits[WHOLE]} if WHOLE in splits else splits
    name, is_named = config.learning.model, "model" in config.learning.model_fields_set
    if not is_named and learnt.get("train"):
        name = starting_model.settings_for(learnt["train"], {}).get("model", name)
    try:
        pretrained = open_model(name)
    except UserError as error:
        if is_named:
            raise
        log.warning(f"Tokens are not counted. {error}")
    else:
        pretrained = with_characters(pretrained, config.decoding, learnt)
        codec = pretrained.codec(config.decoding, config.decoding.max_target_length)
        positions = pretrained.family.positions("source")
        options: dict[str, Any] = {"refusing": False, "earlier_limit": pretrained.trained_limit}
        tokenize_splits(codec, config.decoding, SplitTokens(splits), audit, positions, **options)
        model = name
    # The other findings were shown as their rows were read.
    warn([*(finding for finding in findings if finding.kind == "group_leak"), *audit.all_findings])
    return {
        "model": model,
        "splits": audit.splits,
        "leakage": audit.leakage,
        "warnings": messages_of(findings + audit.all_findings),
    }


def _add_drawn_leaks(audit: Audit, rows: GroupedPairs, config: Config) -> None:
    """Add the leaks between the splits that `train` would draw from a lone file."""
    with suppress(UserError):  # A file that is too small to split has none.
        splits = divide(rows, str(config.dataset.data), config.dataset.split_by, test=True)
        found = audit_pairs({name: one.pairs for name, one in splits.items() if one.pairs})
        audit.leakage += found.leakage
        audit.findings[WHOLE] += [one for one in found.all_findings if one.kind != "duplicates"]
