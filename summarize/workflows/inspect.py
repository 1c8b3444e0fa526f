"""`inspect`: the audit of data as it stands, with nothing split or capped."""

from collections.abc import Mapping
from typing import Any

from summarize.config.schema import Config
from summarize.data.audit import audit_pairs
from summarize.data.corpus.layout import SPLITS, WHOLE, find
from summarize.data.corpus.reader import Reader
from summarize.data.corpus.splits import read_split
from summarize.data.findings import Finding, messages_of, warn
from summarize.data.pairs import Pairs
from summarize.data.tokens.cached import SplitTokens
from summarize.data.tokens.tokenizing import tokenize_splits
from summarize.models.extras import trained_reading
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log
from summarize.training import starting_model


def read_all(data: str, config: Config) -> tuple[dict[str, Pairs], list[Finding]]:
    """Read each split that is there, or a lone file as `WHOLE`. Return them and their findings."""
    named = {"val": config.dataset.val_data, "test": config.dataset.test_data}
    apart = {name: path for name, path in named.items() if path}
    is_model_named = "model" in config.learning.model_fields_set
    reader = Reader(
        config.reading, trained_reading(config.learning.model) if is_model_named else None
    )
    main, found = find(data, config.reading, apart=apart), {}
    if main.is_whole or main.has("train") or not main.parts:
        rows = reader.grouped(main.split("train"), marked=main.is_whole)
        if "train" not in (found := rows.marked()):
            found = {WHOLE if main.is_whole and not apart else "train": rows}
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
    return splits, reader.findings


def inspect(config: Config, splits: Mapping[str, Pairs], findings: list[Finding]) -> dict[str, Any]:
    """Audit the splits and count their tokens. Return the result that `inspect --json` prints."""
    from summarize.models.embeddings import with_characters  # These import torch.
    from summarize.models.loading import open_model

    audit, model = audit_pairs(splits), None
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
