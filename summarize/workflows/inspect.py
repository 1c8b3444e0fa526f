"""`inspect`: the audit of data as it stands, with nothing split or capped."""

from collections.abc import Mapping
from typing import Any

from summarize.config import Config, settled
from summarize.data.audit import audit_pairs
from summarize.data.layout import WHOLE, find
from summarize.data.pairs import Pairs
from summarize.data.reader import Reader
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log


def read_all(config: Config, reader: Reader) -> dict[str, Pairs]:
    """Each split that is there; or, for a lone file, `WHOLE`."""
    main = find(settled(config.data), config.data_config)
    apart = {"val": config.val_data, "test": config.test_data}
    if main.is_whole and not any(apart.values()):
        return {WHOLE: reader.pairs(main.split(WHOLE))}
    found = {}
    for name in ("train", "val", "test"):
        if path := apart.get(name):
            found[name] = reader.pairs(find(path, config.data_config).split(name), scored=True)
        elif name in main.parts or (name == "train" and (main.is_whole or not main.parts)):
            found[name] = reader.pairs(main.split(name), scored=name != "train")
    return found


def inspect(config: Config, splits: Mapping[str, Pairs], warnings: list[str]) -> dict[str, Any]:
    """What `inspect --json` prints. `warnings` are the reader's."""
    from summarize.models.loading import open_model
    from summarize.training.tokenizing import tokenize_splits

    audit, model = audit_pairs(splits), None
    try:
        pretrained = open_model(config.model)
    except UserError as error:
        if "model" in config.model_fields_set:
            raise
        log.warning(f"Tokens are not counted. {error}")
    else:
        tokenize_splits(pretrained, config, splits, audit)
        model = config.model
    for warning in audit.all_warnings:
        log.warning(warning)
    return {
        "model": model,
        "splits": audit.splits,
        "leakage": audit.leakage,
        "warnings": warnings + audit.all_warnings,
    }
