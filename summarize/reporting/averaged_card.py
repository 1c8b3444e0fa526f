"""The card of an averaged model. It names none of the user's files, and quotes none of the data."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import ModelCardData

from summarize.reporting import tables
from summarize.reporting.tables import Cell, Quoted, Table
from summarize.runs.run import Run
from summarize.runtime.formatting import literal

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
_RERANKED = "- The first run reranks its beams. This folder alone gives the first beam."


def averaged_card(runs: Sequence[Run]) -> str:
    """Return the Markdown card of the mean of these runs, with their data and their settings."""
    records, configs = [run.read_record() for run in runs], [run.read_config() for run in runs]
    base = None if Path(configs[0].model).is_absolute() else configs[0].model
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
        f"{_BODY}\n{_RERANKED}" if configs[0].rerank else _BODY,
        "## Data",
        tables.markdown(
            Table("", "", ["Split", "Pairs", "sha256 of the pairs"], [[*row] for row in splits])
        ),
        "## Settings",
        "Where the runs differ, each one's value is given. The model decodes as the first does.",
        tables.markdown(Table("", "", ["Setting", "Value"], settings)),
    ]
    return "\n\n".join(blocks) + "\n"
