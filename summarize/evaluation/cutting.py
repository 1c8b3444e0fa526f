"""A second score, against references cut short, as some papers report."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from summarize.evaluation.scoring import Scorer, Scores

KEY = "cut_references"


class Cut(NamedTuple):
    """Scores against references that `opening` cuts to their first `limit` tokens or words."""

    limit: int
    unit: str
    opening: Callable[[str, int], str]

    def scores(
        self,
        scorer: Scorer,
        predictions: Sequence[str],
        references: Iterable[Sequence[str]],
        sources: Sequence[str] | None,
        uncut: Scores,
    ) -> dict[str, Any]:
        """The scores against the cut references, as scores.json has them under `KEY`."""
        short = [[self.opening(text, self.limit) for text in texts] for texts in references]
        summary = scorer(predictions, short, sources, like=uncut).summary()
        summary["signature"] += f"|cut:{self.limit}-{self.unit}"
        return {"limit": self.limit, "unit": self.unit, **summary}


def with_cut(name: str, scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """A table's row for `scores`, and one for their second score if they have one."""
    if not (cut := scores.get(KEY)):
        return {name: scores}
    return {name: scores, f"{name}, references cut to {cut['limit']:,} {cut['unit']}": cut}
