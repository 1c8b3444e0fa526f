"""The result of `inspect`, as tables."""

from collections.abc import Mapping
from typing import Any

from summarize.runtime.formatting import aligned

_CHARACTERS_NAMED = 8


def show(result: Mapping[str, Any]) -> str:
    """The tables for what `inspect --json` would print."""
    splits = result["splits"]
    counts = [["Split", "Pairs", "Duplicates", "Same source, other summary"]]
    for name, facts in splits.items():
        counts.append(
            [name, *(f"{facts[key]:,}" for key in ("pairs", "duplicates", "same_source"))]
        )
    blocks = [aligned(counts)]
    if result["model"]:
        lost = ["Texts cut", "Texts with <unk>", "Texts losing line breaks"]
        rows = [["Tokens", "Median", "95%", "Longest", "Limit", *lost]]
        for name, facts in splits.items():
            rows += [_side(f"{name} {side}s", facts[side]) for side in ("source", "target")]
        blocks += [f"With the tokenizer of {result['model']}:", aligned(rows)]
    if result["leakage"]:
        rows = [["Sources of", "Also in", "Exactly", "Nearly"]]
        for leak in result["leakage"]:
            rows.append([leak["split"], leak["in"], f"{leak['exact']:,}", f"{leak['near']:,}"])
        blocks.append(aligned(rows))
    if any(leak["in"] == "train" and leak["exact"] for leak in result["leakage"]):
        blocks.append("`train` leaves out the training pairs whose source is held out.")
    return "\n\n".join(blocks)


def _side(name: str, facts: Mapping[str, Any]) -> list[str]:
    tokens = facts["tokens"]
    numbers = (tokens["median"], tokens["p95"], tokens["max"], facts["limit"], facts["cut"])
    lost = " ".join(list(facts["unknown"])[:_CHARACTERS_NAMED])
    lost += " …" if len(facts["unknown"]) > _CHARACTERS_NAMED else ""
    unknown = f"{facts['rows_with_unknown']:,}" + (f" ({lost})" if lost else "")
    lines = f"{facts['rows_losing_line_breaks']:,}" if "rows_losing_line_breaks" in facts else ""
    return [name, *(f"{number:,}" for number in numbers), unknown, lines]
