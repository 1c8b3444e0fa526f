"""`score`: anyone's predictions against their references."""

from collections.abc import Sequence
from typing import Any

from summarize.config import Reading, Scoring
from summarize.data import sentences
from summarize.data.findings import warn
from summarize.data.predictions import check_together, joined, read_predictions, read_references
from summarize.evaluation import cutting
from summarize.evaluation.result import empty_findings
from summarize.evaluation.scoring import Scorer
from summarize.evaluation.words import opening_words


def score_files(
    prediction_file: str,
    reference_files: Sequence[str],
    prediction_field: str | None,
    reading: Reading,
    cut_references: int | None,
    scoring: Scoring,
    device: str,
) -> dict[str, Any]:
    """Read, check and score the files. Return what scores.json would hold."""
    scorer = Scorer(scoring, device=device)
    predictions = read_predictions(prediction_file, prediction_field, reading, reference_files)
    references = read_references(reference_files, reading)
    predictions = joined(predictions, references)
    check_together(predictions, references)
    sources = references.usual("sources") or predictions.usual("sources")
    scorer.check_given(True, sources is not None)
    scores = scorer.check()(predictions.firsts, references.rows, sources)
    warn(empty_findings(scores))
    summary = scores.summary()
    if cut_references:
        cut = cutting.Cut(cut_references, "words", opening_words)
        summary[cutting.KEY] = cut.scores(
            scorer, predictions.firsts, references.rows, sources, scores
        )
    return sentences.signed(summary) if predictions.had_marks or references.had_marks else summary
