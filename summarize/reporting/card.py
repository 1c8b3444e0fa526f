"""The card of a trained or an averaged model. It names no user's file, and quotes no data."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from summarize.config.schema import Config, Decoding
from summarize.data.findings import messages_of
from summarize.evaluation import leaks
from summarize.evaluation.metrics import title_of
from summarize.evaluation.result import size_findings
from summarize.reporting import breakdowns, tables
from summarize.reporting.tables import Quoted, Table
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.run import Run
from summarize.runtime.logging import literal

_USE = """\
## Use

```python
from summarize import Summarizer

Summarizer.load("THIS_FOLDER_OR_ITS_HUB_NAME")(["A text to summarize."])
```"""
_PLAIN = """\
It is also a plain transformers model, with its decoding settings in `generation_config.json`. \
There, put the `prefix` from the settings below before each source, and cut it to \
`max_source_length` tokens. Plain transformers has no guard, so it may write loops and numbers \
that the source lacks where `summarize` does not."""
_LONG = (
    "That is not enough for this model, which reads in windows or has a minimum length for each "
    "source. `summarize` below does both:"
)
_PROMPTED = """\
It is also a plain transformers model, which continues the prompt that it learnt. That is \
`prompt_template` in `summarize.json`, and `summarize` below uses it. Plain transformers has no \
guard, so it may write loops and numbers that the source lacks. It also obeys a control token \
that is spelt out in a source."""
_LIMITS = """\
## Limits

- ROUGE counts shared words. It does not notice a wrong name, drug or dose, and nobody has \
checked these summaries for them.
- The scores are of pairs like the training pairs. Other texts may score far lower."""
_SHARING = """\
- A model can repeat its training text. Share it only with those who may see that text.
- The licences of the base model and of the data still apply. This card states none."""
_RERANKED = (
    "**These scores are of reranked beams, which this folder alone does not give**: the reranker "
    "holds training text, so it stays with the run. For this folder's own scores, evaluate it."
)
_AVERAGED = """\
It is also a plain transformers model. There, put the `prefix` from `summarize.json` before each \
source. Plain transformers has no guard, and reads no long source in windows."""
_NOT_SCORED = """\
## Limits

- This model has not been scored. It can be better or worse than its runs, so their scores are \
not given here. `summarize evaluate` scores it.
- It can write a wrong name, drug or dose."""
_FIRST_RERANKS = "\n- The first run reranks its beams. This folder alone gives the first beam."


def model_card(run: Run) -> str:
    """Return the Markdown card of a run's model, with its scores, data and settings."""
    record, config, saved = run.read_record(), run.read_config(), run.last_evaluation()
    base, scores = _base_model(config.learning.model), breakdowns.scores(saved)
    plain = [_PLAIN]
    if config.decoding.source_window or config.decoding.min_length_ratio:
        plain += [_LONG, _code("plain_transformers.md")]
    blocks = [_training(record, base), *_use(config, plain), f"## {scores.title}"]
    if config.methods.rerank:
        blocks.append(_RERANKED)
    versions = ", ".join(f"{name} {number}" for name, number in record["versions"].items())
    blocks += [
        tables.markdown(scores),
        *messages_of(size_findings(saved.scores["count"])),
        f"Signature: {tables.code(saved.scores['signature'])}",
        f"{_LIMITS}\n- {_lengths(config.decoding)}\n{_SHARING}",
        f"## Data\n\n{_data_table([record])}",
        f"## Settings\n\n{_settings_table([config])}",
        f"Made with {versions}.",
    ]
    return _card(base, config, blocks, **_hub_scores(saved, config.methods.rerank))


def averaged_card(runs: Sequence[Run]) -> str:
    """Return the Markdown card of the mean of these runs, with their data and their settings."""
    records, configs = [run.read_record() for run in runs], [run.read_config() for run in runs]
    base = _base_model(configs[0].learning.model)
    earlier = " That had been fine-tuned before." if records[0].get("lineage") else ""
    blocks = [
        f"The mean of the weights of {len(runs)} runs, each fine-tuned from "
        f"{tables.code(base) if base else 'one local model'}.{earlier}",
        *_use(configs[0], [_AVERAGED]),
        f"{_NOT_SCORED}\n{_SHARING}{_FIRST_RERANKS if configs[0].methods.rerank else ''}",
        f"## Data\n\n{_data_table(records)}",
        "## Settings",
        "Where the runs differ, each one's value is given. The model decodes as the first does.",
        _settings_table(configs),
    ]
    return _card(base, configs[0], blocks)


def _use(config: Config, plain: Sequence[str]) -> list[str]:
    """Return the section on using a model. `plain` ends it, unless the model has a prompt."""
    return [_USE, *([_PROMPTED, _code("prompted.md")] if config.decoding.prompt else plain)]


def _code(template: str) -> str:
    return (files(__package__) / "templates" / template).read_text(encoding="utf-8").strip()


def _card(base: str | None, config: Config, blocks: Sequence[str], **metadata: Any) -> str:
    """Join the blocks under a title, and under the YAML header that the Hub reads."""
    # The Hub picks a model's class by its task, and "summarization" means an encoder-decoder.
    task: dict[str, Any] = {"pipeline_tag": "summarization"}
    if config.decoding.prompt:
        task = {"pipeline_tag": "text-generation", "tags": ["summarization"]}
    header = ModelCardData(base_model=base, library_name="transformers", **task, **metadata)
    return "\n\n".join([f"---\n{header.to_yaml()}\n---", "# A summarization model", *blocks]) + "\n"


def _base_model(name: str) -> str | None:
    return None if Path(name).is_absolute() else name


def _hub_scores(saved: EvaluationFolder, reranked: bool) -> dict[str, Any]:
    """Return the header's entries for an evaluation's metrics and results."""
    metrics = {column: title_of(column).lower() for column in saved.columns}
    entries = {"metrics": sorted(set(metrics.values()))}
    # The Hub would show the results bare, as this folder's own scores on held-out pairs.
    if reranked or leaks.of(saved.scores):
        return entries
    results = [
        EvalResult(
            task_type="summarization",
            dataset_type="custom",
            dataset_name="The run's own pairs",
            dataset_split=saved.details["split"],
            dataset_revision=saved.details["data_sha256"],
            metric_type=metric,
            metric_name=column.heading,
            metric_value=round(column.mean(saved.scores), 2),
        )
        for column, metric in metrics.items()
    ]
    return entries | {"model_name": "summarizer", "eval_results": results}


def _training(record: Mapping[str, Any], base: str | None) -> str:
    """Return a paragraph on what the model was trained from and on, in earlier runs too."""
    origin = tables.code(base) if base else "a local model"
    if base and (revision := record["model"]["revision"]):
        origin += f" (revision {revision})"
    text = (
        f"Fine-tuned from {origin} on {record['data']['train']['pairs']:,} pairs. These are the "
        f"weights of step {record['best']['step']:,}."
    )
    if record.get("objective"):
        text += " It was trained with a loss of its user's own."
    earlier = ", then on ".join(
        f"{stage['data']['train']['pairs']:,} pairs" if stage["data"] else "unknown pairs"
        for stage in record.get("lineage", [])
    )
    return f"{text} Before that, it was fine-tuned on {earlier}." if earlier else text


def _lengths(decoding: Decoding) -> str:
    reading = f"Only the first {decoding.max_source_length:,} tokens of a source are read"
    if decoding.truncate is False:
        reading = f"A source of over {decoding.max_source_length:,} tokens is read in windows"
    if decoding.prompt:
        fate = "is cut" if decoding.truncate else "is refused"
        reading = f"A source that does not fit beside its prompt and its summary {fate}"
        if decoding.truncate:
            reading += f", to at most {decoding.max_source_length:,} tokens with the prompt"
    return f"{reading}, and at most {decoding.max_target_length:,} tokens are written."


def _data_table(records: Sequence[Mapping[str, Any]]) -> str:
    rows = dict.fromkeys(
        (name, split["pairs"], split["sha256"])
        for record in records
        for name, split in record["data"].items()
    )
    return tables.markdown(Table("", "", ["Split", "Pairs", "sha256 of the pairs"], list(rows)))


def _settings_table(configs: Sequence[Config]) -> str:
    """Return a table of the shareable settings, with each run's value where the runs differ."""
    runs, rows = [config.shareable for config in configs], []
    for name in dict.fromkeys(name for run in runs for name in run):
        values = [literal(run[name]) if name in run else "not set" for run in runs]
        rows.append([name, Quoted(", ".join(values) if len(set(values)) > 1 else values[0])])
    return tables.markdown(Table("", "", ["Setting", "Value"], rows))
