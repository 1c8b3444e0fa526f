"""`inspect`: the audit of data as it stands, with nothing split or capped."""

from collections.abc import Mapping
from typing import Any

from summarize.config import Config
from summarize.data.audit import audit_pairs
from summarize.data.findings import Finding, warn, worded
from summarize.data.layout import WHOLE, find
from summarize.data.pairs import Pairs
from summarize.data.reader import Reader
from summarize.data.tokenizing import tokenize_splits
from summarize.runs.run import Run
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log


def read_all(data: str, config: Config) -> tuple[dict[str, Pairs], list[Finding]]:
    """Read each split that is there, or a lone file as `WHOLE`, with what reading them found."""
    run = Run.at(config.model)
    main = find(data, config.data_config)
    reader = Reader(config, run.read_config() if run else None)
    apart = {"val": config.val_data, "test": config.test_data}
    if main.is_whole and not any(apart.values()):
        return {WHOLE: reader.pairs(main.split(WHOLE))}, reader.findings
    found = {}
    for name in ("train", "val", "test"):
        if path := apart.get(name):
            found[name] = reader.pairs(find(path, config.data_config).split(name), scored=True)
        elif name in main.parts or (name == "train" and (main.is_whole or not main.parts)):
            found[name] = reader.pairs(main.split(name), scored=name != "train")
    return found, reader.findings


def inspect(config: Config, splits: Mapping[str, Pairs], findings: list[Finding]) -> dict[str, Any]:
    """Audit the splits, and count their tokens. Return what `inspect --json` prints."""
    from summarize.models.loading import open_model  # It imports torch.

    audit, model = audit_pairs(splits), None
    try:
        pretrained = open_model(config.model)
    except UserError as error:
        if "model" in config.model_fields_set:
            raise
        log.warning(f"Tokens are not counted. {error}")
    else:
        tokenize_splits(pretrained.codec(config, config.max_target_length), config, splits, audit)
        model = config.model
    warn(audit.all_findings)
    return {
        "model": model,
        "splits": audit.splits,
        "leakage": audit.leakage,
        "warnings": worded(findings + audit.all_findings),
    }
