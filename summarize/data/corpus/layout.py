"""Finding the data that --data names: one table, or the tables of each split."""

import os
import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from summarize.config.schema import Reading
from summarize.data import fields, formats
from summarize.data.catalogue import DATA_SETS
from summarize.data.formats import objects
from summarize.data.formats.lines import needs_partner, pairs_among, sides
from summarize.runtime.errors import UserError
from summarize.runtime.logging import log, refuse_or_warn

SPLITS = ("train", "val", "test")
WHOLE = "all"
_NAMES = {"train": ("train",), "val": ("val", "valid", "validation", "dev"), "test": ("test",)}
# In order of preference, where a folder has one split in several formats.
_TEXT = (*(end for end in formats.TEXT_SUFFIXES if end != ".tab"), ".source", ".txt")
_ENDINGS = (*(end + gz for end in _TEXT for gz in ("", ".gz")), *formats.BINARY_SUFFIXES)
# Training data in two halves. QFCL's generator spells them without the r, and people who correct
# that often rename only one.
_QFCL = (("contrast.noperturb", "contrast.nopeturb"), ("contrast.perturb", "contrast.peturb"))
_ECL = (("train_no_perturbation.json",), ("train_perturbation.json",))
HALVES = {name for half in (*_QFCL, *_ECL) for name in half}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SURE_WORDS = {
    "train": "train|training",
    "val": "val|valid|validation|dev|devel|development",
    "test": "test|testing",
}
# Words that may mean something else, and count only where no sure word is there.
_UNSURE_WORDS = {
    "train": "trn",
    "val": "validat(?:e|ed|ing|ions)|vali|eval|evaluate|evaluation",
    "test": "tests|tst|(?:public|private)[ _-]?test|(?:hold|held)[ _-]?out",
}
# Files such as test_predictions.csv were made from a split.
_RESULT = re.compile("(?:pred|prediction|result|score|metric|log)s?|generated", re.IGNORECASE)
_LIKE_A_SPLIT = re.compile("train|val|dev|test|hold|held", re.IGNORECASE)
_NUMBERED_TRAIN = re.compile(r"train(?:ing)?[\W_]*(?:part|batch|shard|v)?[\W_]*\d+\)?\.", re.I)
_SHARD = re.compile(r"-(\d+)-of-(\d+)(?:-[0-9a-f]+)?(?=\.)")
_NAME_THE_FILES = "the files with --data, --val-data and --test-data"


class DataObject(NamedTuple):
    """Data that is a Python object."""

    label: str
    data: Any


Part = Path | DataObject


def files_of(part: Part) -> list[Path]:
    """Return the files that hold a part: itself, both line-aligned sides, or a data set's."""
    if isinstance(part, Path):
        return list(sides(part) or [part])
    return [Path(file["filename"]) for file in getattr(part.data, "cache_files", ())]


@dataclass(frozen=True)
class Layout:
    """The files or objects that hold each split of some data.

    `parts` has the splits that exist, or only `WHOLE` for data that is not split. `unread` has
    other copies of a split, and under `WHOLE` every name in the folder. `strays` are files that
    look like a split, but are not read. `inexact` are the splits that were found by a word in a
    file's name. `ambiguous` has the files of each split whose word several files have.
    """

    name: str
    parts: dict[str, list[Part]]
    unread: dict[str, list[str]] = field(default_factory=dict)
    strays: list[str] = field(default_factory=list)
    inexact: frozenset[str] = frozenset()
    ambiguous: dict[str, list[str]] = field(default_factory=dict)

    def has(self, split: str) -> bool:
        return split in self.parts or split in self.ambiguous

    @property
    def is_whole(self) -> bool:
        return WHOLE in self.parts

    def files(self) -> list[Path]:
        """Return the files of every split, with both sides of each line-aligned pair."""
        paths = [part for parts in self.parts.values() for part in parts if isinstance(part, Path)]
        # A lone article.txt is a text a line, and a summary.txt beside it may be anything.
        aligned = {path for path in paths if not self.is_whole or needs_partner(path)}
        folders = {path.parent for path in aligned}
        pairs = pairs_among(sorted(path for folder in folders for path in folder.iterdir()))
        return paths + [side for pair in pairs if aligned & set(pair) for side in pair]

    def split(self, name: str) -> list[Part]:
        """Return the parts of the named split, or of all the data if it is not split."""
        if self.is_whole:
            return self.parts[WHOLE]
        if name in self.ambiguous:
            raise UserError(
                f"It is not clear which file of {self.name} is the {name} split (candidates: "
                f"{', '.join(self.ambiguous[name])}). Name {_NAME_THE_FILES}, or move the others "
                "away."
            )
        if name not in self.parts:
            held = fields.listed(self.unread.get(WHOLE, []))
            raise UserError(
                f"{self.name} has no {name} split (it holds: {held}). Add a file such as "
                f"{name}.jsonl or {name}.csv, or name {_NAME_THE_FILES}."
            )
        used = self.parts[name][0]
        shown = used if isinstance(used, Path) else used.label
        if name in self.inexact:
            log.info(f"The {name} split is {shown}.")
        if unread := self.unread.get(name):
            log.warning(f"Not reading {', '.join(unread)}: {shown} gives the {name} split.")
        if name == "train" and (more := list(filter(_NUMBERED_TRAIN.match, self.strays))):
            refuse_or_warn(
                f"{self.name} has {fields.listed(more)} beside {shown}, and a split is one file. "
                f"Join them, move the others away, or name {_NAME_THE_FILES}."
            )
        elif name == "train" and self.strays:
            log.warning(
                f"Not reading {fields.listed(self.strays)} in {self.name}: the splits are one file "
                "each, for train, val and test. Rename or join what is data, or use --val-data "
                "and --test-data."
            )
        return self.parts[name]


def locate(data: str | os.PathLike[str]) -> Path | None:
    """Return the file or folder that `data` names. `sample` may name the bundled data."""
    path = Path(os.path.expanduser(data))  # noqa: PTH111 (Path's own raises on an unknown user)
    if path.exists():
        return path
    if data == "sample":
        installed = Path(__file__).parents[1] / "sample"
        return installed if installed.is_dir() else Path(__file__).parents[3] / "data" / "sample"
    return None


def absolute_name(data: str) -> str:
    """Return the absolute path of local data, and any other name as it is."""
    return str(path.resolve()) if (path := locate(data)) else data


def listing(folder: Path) -> list[Path]:
    """Return a folder's entries in order, without the hidden ones."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def find(
    data: Any, reading: Reading, label: str = "data", apart: Mapping[str, Any] | None = None
) -> Layout:
    """Return the layout of a path, a name on the Hub, or a Python object called `label`.

    `apart` has the data that is named for a split by itself, as with --val-data.
    """
    if not isinstance(data, str | os.PathLike):
        return _of_object(label, data, reading)
    if (path := locate(data)) is None:
        return _of_object(os.fspath(data), _from_hub(data, reading.data_config), reading)
    if not path.is_dir():
        return Layout(str(path), {WHOLE: [path]})
    if objects.is_saved_dataset(path):
        return _of_object(str(path), objects.load_saved_dataset(path), reading)
    found = _of_folder(path, apart or {}, reading.infer_splits)
    # A clone of a data set on the Hub keeps its files one level down.
    if not found.parts and (path / "data").is_dir() and (path / "README.md").exists():
        inner = _of_folder(path / "data", apart or {}, reading.infer_splits)
        return inner if inner.parts else found
    return found


def _from_hub(data: str | os.PathLike[str], hub_config: str | None) -> Any:
    """Load the data set of a name that is no local path, or say that there is no such path."""
    name, last = os.fspath(data), Path(data).name
    may_be_on_hub = isinstance(data, str) and objects.may_be_on_hub(name, hub_config is not None)
    # A name such as allenai/scitldr is the Hub's, but data/scitldr is where `make` puts ours.
    if last in DATA_SETS and (name == f"data/{last}" or not may_be_on_hub):
        remedy = f"Run `summarize prepare {last} --out DIR` first."
    elif may_be_on_hub:
        return objects.load_from_hub(name, hub_config)
    else:
        remedy = "Check the path."
    raise UserError(f"There is no file or folder {name}. {remedy}")


def _of_object(label: str, data: Any, reading: Reading) -> Layout:
    keys = {str(key).lower(): key for key in data} if isinstance(data, Mapping) else {}
    present = {split: [keys[n] for n in _NAMES[split] if n in keys] for split in SPLITS}
    if reading.infer_splits and (present["train"] or "training" in keys):
        for key, split in splits_named(keys).items():
            if split and not present[split]:
                present[split] = [keys[key]]
    if not any(present.values()) and not (keys and hasattr(data, "column_names")):
        return Layout(label, {WHOLE: [DataObject(label, data)]})
    parts: dict[str, list[Part]] = {
        split: [DataObject(f"{label}[{names[0]}]", data[names[0]])]
        for split, names in present.items()
        if names
    }
    if others := [str(key) for key in data if not any(key in names for names in present.values())]:
        log.info(f"Not reading these splits of {label}: {', '.join(others)}.")
    unread = {split: list(map(str, names[1:])) for split, names in present.items()}
    return Layout(label, parts, unread | {WHOLE: list(keys)})


def splits_named(values: Collection[str]) -> dict[str, str | None]:
    """Return the split that each value names, as `Train`, `dev_set`, `test1` and `held-out` do."""
    words = {value: re.sub(r"[\W\d_]", "", value[:40].lower()) for value in values}

    def splits_by(known: Mapping[str, str]) -> dict[str, str | None]:
        return {v: next((s for s in SPLITS if _is_word(known[s], words[v])), None) for v in words}

    sure, unsure = splits_by(_SURE_WORDS), splits_by(_UNSURE_WORDS)
    # Beside train and dev, eval is the test split.
    is_test = "val" in sure.values() and "test" not in (*sure.values(), *unsure.values())
    return {
        value: sure[value] or ("test" if is_test and word.startswith("eval") else unsure[value])
        for value, word in words.items()
    }


def _is_word(words: str, word: str) -> bool:
    return bool(re.fullmatch(f"(?:{words})(?:set|data|split)?", word, re.IGNORECASE))


def _of_folder(folder: Path, apart: Mapping[str, Any], infer: bool) -> Layout:
    """Find a folder's splits: by their exact names, or else by a word in a file's name."""
    paths = listing(folder)
    files = [path for path in paths if not path.is_dir()]
    pairs = {side: pair for pair in pairs_among(files) for side in pair}
    named = (locate(data) for data in apart.values() if isinstance(data, str | os.PathLike))
    elsewhere = {folder / p.name for p in named if p and p.parent.resolve() == folder.resolve()}
    placed = set(elsewhere)

    def unplaced(among: Iterable[Path], endings: Container[str]) -> list[Path]:
        """Return the data files that have no split yet, with a line-aligned pair as one."""
        taken = {side for path in placed for side in pairs.get(path, [path])}
        firsts = [path for path in among if pairs.get(path, [path])[0] == path]
        return [path for path in firsts if path not in taken and _ending(path, pairs) in endings]

    parts: dict[str, list[Part]] = {}
    unread, endings = {WHOLE: [path.name for path in paths]}, set()
    for split in SPLITS:
        if copies := _copies(split, files):
            parts[split] = list(copies[0])
            unread[split] = [path.name for path in chain(*copies[1:]) if path not in elsewhere]
            endings |= {_ending(path, pairs) for path in copies[0]}
            placed.update(*copies)

    # Beside train.csv, test_results.json is no split, and a doubt need not stop the run.
    free = unplaced(files, endings or _ENDINGS)
    lacking = [split for split in SPLITS if split not in parts and split not in apart]
    candidates = _candidates(lacking, free, infer, eval_is_test="val" not in apart)
    uses = Counter(copy[0] for found in candidates.values() for copy in found)
    ambiguous, may_stop = {}, "train" not in parts
    for split, found in candidates.items():
        if len(found) == 1 and uses[found[0][0]] == 1:
            parts[split] = list(_ordered_shards(found[0]))
            placed.update(*found)
        elif found and may_stop:
            ambiguous[split] = [copy[0].name for copy in found]
            placed.update(*found)

    strays = [path.name for path in unplaced(paths, _ENDINGS) if _LIKE_A_SPLIT.search(path.name)]
    inexact = frozenset(candidates.keys() & parts.keys())
    return Layout(str(folder), parts, unread, strays, inexact, ambiguous)


def _candidates(
    splits: Sequence[str], files: list[Path], infer: bool, *, eval_is_test: bool
) -> dict[str, list[list[Path]]]:
    """Return the files that have each split's word in their name, with a set of shards as one.

    With `infer`, a split that has none takes those whose name ends in an unsure word, as eval.csv.
    """
    candidates = {split: _with_word(_SURE_WORDS[split], files) for split in splits}
    for split in splits if infer else ():
        taken = {path for found in candidates.values() for copy in found for path in copy}
        # Beside train and dev, eval is the test split.
        words = _UNSURE_WORDS[split] + "|eval|evaluation" * (split == "test" and eval_is_test)
        last = re.compile(rf"(?<![a-z])(?:{words})[ _-]?(?:set|data|split)?[\d _-]*\.", re.I)
        rest = [p for p in files if p not in taken and last.search(_SHARD.sub("", p.name))]
        candidates[split] = candidates[split] or _with_word(".+", rest)
    return candidates


def _ending(path: Path, pairs: Container[Path]) -> str:
    """Return the ending that gives a file's format, which is .source for any line-aligned file."""
    if path in pairs or needs_partner(path):
        return ".source"
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _with_word(wanted: str, paths: list[Path]) -> list[list[Path]]:
    """Return the files with one of the `wanted` words in their name, a set of shards as one."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        words = _WORD.findall(path.name)
        if any(_is_word(wanted, w) for w in words) and not any(map(_RESULT.fullmatch, words)):
            found.setdefault(_SHARD.sub("-*", path.name), []).append(path)
    return list(found.values())


def _copies(split: str, paths: list[Path]) -> list[list[Path]]:
    """Return the files of each copy of the split that has its exact name, the preferred first."""
    by_name: dict[str, list[Path]] = {}
    for path in paths:
        # A lone .target stands in for its .source, so that the message names what is missing.
        name = _SHARD.sub("-*", path.name.lower()).replace(".target", ".source")
        by_name.setdefault(name, []).append(path)
    for name in [name for name in by_name if name.endswith(".source") and f"{name}.gz" in by_name]:
        del by_name[f"{name}.gz"]

    def halves(layout: tuple[tuple[str, ...], ...]) -> list[list[Path]]:
        spelt = [[by_name[name][0] for name in half if name in by_name] for half in layout]
        return [[half[0] for half in spelt if half], *([path] for h in spelt for path in h[1:])]

    found = []
    for name in _NAMES[split]:
        for ending in _ENDINGS:
            same = by_name.get(name + ending, [])
            found += [same[:1]] if ".source" in ending else [[path] for path in same]
            found.append(_ordered_shards(by_name.get(f"{name}-*{ending}", [])))
            if (name, ending) == ("train", ".jsonl"):
                found += halves(_ECL)
    return [copy for copy in (halves(_QFCL) if split == "train" else []) + found if copy]


def _ordered_shards(shards: list[Path]) -> list[Path]:
    """Return the shards of a split in order. Refuse a set that is not whole."""
    numbered = [(match, path) for path in shards if (match := _SHARD.search(path.name.lower()))]
    if any(int(match[2]) != len(shards) for match, _ in numbered):
        raise UserError(
            f"{shards[0]} is one of {int(numbered[0][0][2])} files, and {len(shards)} are there. "
            "Copy the whole set, and only it."
        )
    return [path for _, path in sorted(numbered, key=lambda pair: int(pair[0][1]))] or shards


def check_nothing_hidden(out: Path, ours: Sequence[Path]) -> None:
    """Refuse a folder in which another file would compete with ours for a split."""
    files = [path for path in listing(out) if not path.is_dir()] if out.is_dir() else []
    present = [path for split in SPLITS for copy in _copies(split, files) for path in copy]
    if other := next((path for path in present if path not in ours), None):
        raise UserError(
            f"{other} is other data, which the new files would hide. Choose another --out."
        )
