"""A run's pairs and their audit, which are read from large files only once."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cache as once
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from summarize.config.schema import Config
from summarize.data.audit import Audit, audit_pairs
from summarize.data.corpus.layout import SPLITS, Layout, absolute_name, files_of
from summarize.data.corpus.splits import Corpus, Splits
from summarize.data.findings import Finding
from summarize.data.pairs import Pairs
from summarize.runtime import cache
from summarize.runtime.errors import UserError
from summarize.runtime.files import note_input, sha256
from summarize.runtime.logging import log, recording, refuse_or_warn


class Audited(NamedTuple):
    splits: Splits
    audit: Audit


def load_audited(config: Config, objects: Mapping[str, Any]) -> Audited:
    """Return a run's pairs and their audit. Cached ones come with the same messages."""
    corpus = Corpus(config, objects)
    # Hard negatives are read from the training files too, and are not kept.
    layouts = [] if objects or config.methods.contrast_hard_weight else corpus.layouts()
    if not (files := _large_files(layouts)):
        return _audited(corpus)
    for file in files:
        note_input(file)
    content, said = _content(layouts, files), list[logging.LogRecord]()

    @once
    def read() -> Audited:
        log.info(f"Reading the data. Later runs will find a copy in {cache.folder()}.")
        with recording(said):
            found = _audited(Corpus(config))
        if _content(layouts, files) != content:
            raise UserError("The data changed while it was read. Start again when it is whole.")
        return found

    key = _key(config, content)
    found = cache.cached("pairs", key, lambda to: _save(read(), said, to), partial(_open, said))
    if found is None:
        return read() if read.cache_info().currsize else _audited(corpus)
    read.cache_clear()
    # A run saves the fields that it found, and names them when it is resumed.
    with suppress(OSError):
        named = _key(config.changed(**found.splits.field_names), content)
        cache.entry("pairs", named).symlink_to(cache.entry("pairs", key).name)
    return found


def _large_files(layouts: list[Layout]) -> list[Path]:
    """Return the data's files, if they are worth caching and can all be read twice."""
    with suppress(UserError):
        parts = [files_of(part) for one in layouts for part in chain(*one.parts.values())]
        if all(parts) and all(map(Path.is_file, files := list(chain(*parts)))):
            return files if sum(f.stat().st_size for f in files) >= cache.SMALLEST_BYTES else []
    return []


def _content(layouts: list[Layout], files: list[Path]) -> list[Any]:
    """Return the files' names and hashes, and the names of files that a message would be about."""
    beside = [(one.strays, one.ambiguous, list(map(one.unread.get, SPLITS))) for one in layouts]
    return [*beside, *((file.parent.resolve() / file.name, sha256(file)) for file in files)]


def _audited(corpus: Corpus) -> Audited:
    splits = corpus.load()
    return Audited(splits, audit_pairs(splits.named, splits.trains_on_val))


def _key(config: Config, content: list[Any]) -> list[Any]:
    """Return all that `Corpus.load` depends on."""
    absolute = config.changed(**config.paths(absolute_name))
    settings = absolute.dataset.model_dump(), absolute.reading.model_dump()
    return [content, *settings, config.reporting.group_by, config.output.no_test]


def _save(found: Audited, said: list[logging.LogRecord], folder: Path) -> None:
    splits, audit = found
    for name, pairs in splits.named.items():
        pairs.save(folder / name)
    facts = {
        "hashes": splits.hashes,
        "findings": splits.findings,
        "field_names": splits.field_names,
        "drawn": splits.drawn,
        "trains_on_val": splits.trains_on_val,
        "group_leaks": splits.group_leaks,
        "audit": audit,
        "messages": [(one.levelno, hasattr(one, "refusal"), one.getMessage()) for one in said],
    }
    (folder / "corpus.json").write_text(json.dumps(facts, default=asdict))


def _open(said: list[logging.LogRecord], folder: Path) -> Audited:
    facts = json.loads((folder / "corpus.json").read_bytes())
    hashes, messages, audit = (facts.pop(name) for name in ("hashes", "messages", "audit"))
    names = ("train", "val", "test", "extra")
    pairs = {name: Pairs.open(folder / name) if name in hashes else Pairs() for name in names}
    for level, is_refusal, text in () if said else messages:
        refuse_or_warn(text) if is_refusal else log.log(level, text)
    facts["findings"] = [Finding(**one) for one in facts["findings"]]
    facts["group_leaks"] = _findings(facts["group_leaks"])
    splits = Splits(**facts | pairs, known_hashes=hashes)
    return Audited(splits, Audit(**audit | {"findings": _findings(audit["findings"])}))


def _findings(by_split: Mapping[str, list[dict[str, Any]]]) -> dict[str, list[Finding]]:
    return {split: [Finding(**one) for one in found] for split, found in by_split.items()}
