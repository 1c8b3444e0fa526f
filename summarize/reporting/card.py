"""The card of a trained or an averaged model. It names no user's file, and quotes no data."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from summarize.config.schema import Config
from summarize.evaluation import leaks
from summarize.evaluation.metrics import title_of
from summarize.reporting import breakdowns, tables
from summarize.reporting.tables import Cell, Quoted, Table
from summarize.runs.evaluation import EvaluationFolder
from summarize.runs.run import Run
from summarize.runtime.logging import literal

_NAME = "summarizer"
_USE = """\
```python
import summarize

summarize.Summarizer.load("THIS_FOLDER_OR_ITS_HUB_NAME")(["A text to summarize."])
```

It is also a plain transformers model, with its decoding settings in `generation_config.json`. \
There, put the `prefix` from the settings below before each source, and cut it to \
`max_source_length` tokens. Plain transformers has no guard, so it may write loops and numbers \
that the source lacks where `summarize` does not."""
_LONG = (
    "That is not enough for this model, which reads in windows or has a minimum length for each "
    "source. `summarize` below does both:"
)
_LIMITS = """\
- ROUGE counts shared words. It does not notice a wrong name, drug or dose, and nobody has \
checked these summaries for them.
- The scores are of pairs like the training pairs. Other texts may score far lower.
- {reading}, and at most {target:,} tokens are written.
- A model can repeat its training text. Share it only with those who may see that text.
- The licences of the base model and of the data still apply. This card states none."""
_RERANKED = (
    "**These scores are of reranked beams, which this folder alone does not give**: the reranker "
    "holds training text, so it stays with the run. For this folder's own scores, evaluate it."
)


def _metadata(saved: EvaluationFolder, config: Config, base: str | None) -> str:
    """The card's YAML header, which the Hub reads."""
    details, results = saved.details, None
    metrics = {column: title_of(column).lower() for column in saved.columns}
    # The Hub would show them bare, as this folder's own scores on held-out pairs.
    if not (config.methods.rerank or leaks.of(saved.scores)):
        results = [
            EvalResult(
                task_type="summarization",
                dataset_type="custom",
                dataset_name="The run's own pairs",
                dataset_split=details["split"],
                dataset_revision=details["data_sha256"],
                metric_type=metrics[column],
                metric_name=column.heading,
                metric_value=round(column.mean(saved.scores), 2),
            )
            for column in saved.columns
        ]
    return ModelCardData(
        base_model=base,
        library_name="transformers",
        pipeline_tag="summarization",
        metrics=sorted(set(metrics.values())),
        model_name=_NAME if results else None,
        eval_results=results,
    ).to_yaml()


def _listing(header: list[str], rows: list[list[tables.Cell]]) -> str:
    return tables.markdown(Table("", "", header, rows))


def _earlier(record: Mapping[str, Any]) -> str:
    """A sentence on the runs that the model comes from, whose text it can repeat too."""
    sizes = [
        f"{stage['data']['train']['pairs']:,} pairs" if stage["data"] else "unknown pairs"
        for stage in record.get("lineage", [])
    ]
    return f" Before that, it was fine-tuned on {', then on '.join(sizes)}." if sizes else ""


def _plain_code() -> str:
    path = files("summarize.reporting") / "templates" / "plain_transformers.md"
    return path.read_text(encoding="utf-8").strip()


def model_card(run: Run) -> str:
    record, config, saved = run.read_record(), run.read_config(), run.last_evaluation()
    scores = breakdowns.scores(saved)
    revision = record["model"]["revision"]
    base = None if Path(config.learning.model).is_absolute() else config.learning.model
    origin = (
        f"{tables.code(base)}{f' (revision {revision})' if revision else ''}"
        if base
        else "a local model"
    )
    versions = ", ".join(f"{name} {number}" for name, number in record["versions"].items())
    own_loss = " It was trained with a loss of its user's own." if record.get("objective") else ""
    reading = f"Only the first {config.decoding.max_source_length:,} tokens of a source are read"
    if config.decoding.truncate is False:
        reading = (
            f"A source of over {config.decoding.max_source_length:,} tokens is read in windows"
        )
    blocks = [
        f"---\n{_metadata(saved, config, base)}\n---",
        "# A summarization model",
        f"Fine-tuned from {origin} on {record['data']['train']['pairs']:,} pairs. These are the "
        f"weights of step {record['best']['step']:,}.{own_loss}{_earlier(record)}",
        *("## Use", _USE),
        *(
            [_LONG, _plain_code()]
            if config.decoding.source_window or config.decoding.min_length_ratio
            else []
        ),
        f"## {scores.title}",
        *([_RERANKED] if config.methods.rerank else []),
        tables.markdown(scores),
        f"Signature: {tables.code(saved.scores['signature'])}",
        "## Limits",
        _LIMITS.format(reading=reading, target=config.decoding.max_target_length),
        "## Data",
        _listing(
            ["Split", "Pairs", "sha256 of the pairs"],
            [[name, found["pairs"], found["sha256"]] for name, found in record["data"].items()],
        ),
        "## Settings",
        _listing(
            ["Setting", "Value"],
            [[name, Quoted(literal(v))] for name, v in config.shareable.items()],
        ),
        f"Made with {versions}.",
    ]
    return "\n\n".join(blocks) + "\n"


_BODY = """\
## Use

```python
import summarize

summarize.Summarizer.load("THIS_FOLDER_OR_ITS_HUB_NAME")(["A text to summarize."])
```

It is also a plain transformers model. There, put the `prefix` from `summarize.json` before each \
source. Plain transformers has no guard, and reads no long source in windows.

## Limits

- This model has not been scored. It can be better or worse than its runs, so their scores are \
not given here. `summarize evaluate` scores it.
- It can write a wrong name, drug or dose.
- A model can repeat its training text. Share it only with those who may see that text.
- The licences of the base model and of the data still apply. This card states none."""
_FIRST_RERANKS = "- The first run reranks its beams. This folder alone gives the first beam."


def averaged_card(runs: Sequence[Run]) -> str:
    """Return the Markdown card of the mean of these runs, with their data and their settings."""
    records, configs = [run.read_record() for run in runs], [run.read_config() for run in runs]
    base = None if Path(configs[0].learning.model).is_absolute() else configs[0].learning.model
    metadata = ModelCardData(
        base_model=base, library_name="transformers", pipeline_tag="summarization"
    )
    earlier = " That had been fine-tuned before." if records[0].get("lineage") else ""
    splits = dict.fromkeys(
        (name, found["pairs"], found["sha256"])
        for record in records
        for name, found in record["data"].items()
    )
    each, settings = [config.shareable for config in configs], list[list[Cell]]()
    for name in dict.fromkeys(name for one in each for name in one):
        values = [literal(one[name]) if name in one else "not set" for one in each]
        settings.append([name, Quoted(", ".join(values) if len({*values}) > 1 else values[0])])
    blocks = [
        f"---\n{metadata.to_yaml()}\n---",
        "# A summarization model",
        f"The mean of the weights of {len(runs)} runs, each fine-tuned from "
        f"{tables.code(base) if base else 'one local model'}.{earlier}",
        f"{_BODY}\n{_FIRST_RERANKS}" if configs[0].methods.rerank else _BODY,
        "## Data",
        tables.markdown(
            Table("", "", ["Split", "Pairs", "sha256 of the pairs"], [[*row] for row in splits])
        ),
        "## Settings",
        "Where the runs differ, each one's value is given. The model decodes as the first does.",
        tables.markdown(Table("", "", ["Setting", "Value"], settings)),
    ]
    return "\n\n".join(blocks) + "\n"
