"""Every setting: its name, type, default, meaning and flag."""

import os
import shlex
import tomllib
from collections.abc import Callable, Mapping
from enum import Flag, auto
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from summarize.runtime.errors import UserError, suggestion
from summarize.runtime.logging import refuse_or_warn

Count = Annotated[int, Field(gt=0)]
CountOrZero = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(min_length=1)]
Device = Literal["auto", "cpu", "cuda", "mps"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
TargetList = Literal["references", "sentences"]
Tracker = Literal["tensorboard", "wandb", "mlflow"]
S = TypeVar("S", bound=BaseModel)

# An epoch is then a hundred times the user's own pairs, and it grows without bound towards 1.
_MAX_EXTRA_SHARE = 0.99
_RECIPES = files("summarize.config") / "recipes"


class Trait(Flag):
    """What a setting declares about itself, so that no other module keeps a list of names."""

    NONE = 0
    # It may change on resuming: it alters a run by rounding and by dropout's draws at most.
    FREE = auto()
    # It changes neither the model nor its summaries, given the same pairs.
    INCIDENTAL = auto()
    # It names a file or a folder, which may differ between machines and is never shared.
    PATH = auto()
    # It holds a name from the user's data, which is never shared.
    TEXT = auto()
    # It says where or whether to write this run. config.toml leaves it out, so that the file
    # repeats the run and does not replace it.
    UNSAVED = auto()
    # It is for the server and for Python, and has no flag.
    NO_FLAG = auto()


_INCIDENTAL = Trait.FREE | Trait.INCIDENTAL
# Resuming and comparing go by the pairs themselves, so where they are stored does not matter.
_DATA_PATH = _INCIDENTAL | Trait.PATH
_DATA_NAME = _INCIDENTAL | Trait.TEXT


def _setting(default: Any, meaning: str, traits: Trait = Trait.NONE, metavar: str = "") -> Any:
    """Define a setting. `metavar` stands for its value in --help."""
    extra: dict[str, Any] = {"traits": traits.value, "metavar": metavar}
    return Field(default, description=meaning, json_schema_extra=extra)


def traits_of(field: FieldInfo) -> Trait:
    return Trait(cast(Any, field.json_schema_extra)["traits"])


def settings_with(traits: Trait) -> set[str]:
    """Return the names of the settings of `train` that have any of these traits."""
    return {name for name, field in Config.fields().items() if traits_of(field) & traits}


def metavar_of(field: FieldInfo) -> str:
    return cast(Any, field.json_schema_extra)["metavar"]


def is_switch(field: FieldInfo) -> bool:
    """Whether the setting is on or off, so that its flag takes no value."""
    return bool in (field.annotation, *get_args(field.annotation))


def is_tuple(annotation: Any) -> bool:
    """Whether a setting of this type takes several values."""
    return get_origin(annotation) is tuple or any(map(is_tuple, get_args(annotation)))


class Settings(BaseModel):
    """A group of checked settings. `heading` is its title in --help."""

    heading: ClassVar[str]
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and not is_switch(cls.model_fields[str(info.field_name)]):
            raise ValueError("Input should not be true or false")
        return os.fspath(value) if isinstance(value, os.PathLike) else value


class Reading(Settings):
    """How files become pairs."""

    heading = "reading"

    source_field: Name | None = _setting(
        None, "The source's field, if its name is not usual", _DATA_NAME
    )
    source_template: Name | None = _setting(
        None, 'A source made of several fields, such as "{title}: {text}"', _DATA_NAME
    )
    target_field: Name | Annotated[tuple[Name, ...], Field(min_length=2)] | None = _setting(
        None, "The summary's field, if its name is not usual. Several are references", _DATA_NAME
    )
    target_list: TargetList | None = _setting(
        None, "What a list in the summary's field is", _INCIDENTAL, "|".join(get_args(TargetList))
    )
    id_field: Name | None = _setting(None, "The field that tells the rows apart", _DATA_NAME)
    keep_marks: bool = _setting(
        False, "Read sentence marks such as <t> and <n> as text", _INCIDENTAL
    )
    encoding: Name | None = _setting(
        None, "Of text files, such as cp1251, in place of a guess", _INCIDENTAL
    )
    skip_invalid: bool = _setting(False, "Count unusable rows, and go on without them", _INCIDENTAL)
    infer_splits: bool = _setting(
        True, "Follow a field of splits or of groups, and files such as eval.csv", _INCIDENTAL
    )
    data_config: Name | None = _setting(
        None, "The configuration of a data set on the Hub", _DATA_NAME
    )

    @property
    def target_fields(self) -> tuple[str, ...]:
        named = self.target_field or ()
        return (named,) if isinstance(named, str) else named

    @field_validator("target_field", mode="before")
    @classmethod
    def _one_is_a_name(cls, value: Any) -> Any:
        return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("Input should be an encoding such as cp1252 or gb18030") from None
        return name


class Decoding(Settings):
    """How texts become tokens, and how summaries are searched for."""

    heading = "tokens and decoding"

    prefix: str | None = _setting(None, "Text put before every source")
    prompt: Name | None = _setting(
        None, 'For a decoder-only model: the user\'s turn, as in "Summarize: {source}"'
    )
    shots: Annotated[int, Field(ge=0, le=1000)] | None = _setting(
        None, "Solved training pairs that a decoder-only model sees first", metavar="K"
    )
    source_language: Name | None = _setting(None, "For mBART and its kin: a code such as de_DE")
    target_language: Name | None = _setting(None, "The same for summaries, if it is another")
    max_source_length: Count | None = _setting(
        None, "Tokens kept of a source; more than the model's positions are read in windows"
    )
    truncate: bool | None = _setting(
        None, "Cut a source at --max-source-length; on if that is given. Else it is read whole"
    )
    source_window: Count | None = _setting(
        None, "Most tokens that the encoder reads at once", metavar="LENGTH"
    )
    max_target_length: Count | None = _setting(None, "Tokens kept of a summary, and generated")
    beams: Annotated[int, Field(gt=0, le=256)] | None = _setting(
        None, "Beams of the search; 1 is greedy"
    )
    guard: bool | None = _setting(
        None, "Stop loops, and leave out numbers that the source lacks; on by default"
    )
    verify: bool | None = _setting(
        None, "Also leave out the sentences that the faithfulness model flags"
    )
    min_length: CountOrZero | None = _setting(None, "Fewest tokens in a generated summary")
    min_length_ratio: Weight | None = _setting(
        None, "Fewest tokens in a summary for each token of its source"
    )
    length_penalty: float | None = _setting(None, "Higher values favour longer summaries")
    no_repeat_ngram_size: CountOrZero | None = _setting(
        None, "Forbid repeating a run of this many tokens; 0 allows all"
    )
    repetition_penalty: Positive | None = _setting(
        None, "Above 1, makes the tokens that are written already less likely"
    )
    temperature: Weight | None = _setting(None, "Sample, at this temperature; 0 searches")
    top_p: Annotated[float, Field(gt=0, le=1)] | None = _setting(
        None, "Sample, from the likeliest tokens that have this much probability"
    )

    @property
    def cuts_sources(self) -> bool:
        return bool(self.max_source_length) if self.truncate is None else self.truncate

    @property
    def samples(self) -> bool:
        return bool(self.top_p if self.temperature is None else self.temperature)


class Hardware(Settings):
    """Where and in what precision the model runs."""

    heading = "machine"

    device: Device = _setting("auto", "auto is cuda where there is a GPU, else cpu", Trait.FREE)
    precision: Precision = _setting("auto", "Arithmetic; the weights stay float32", Trait.FREE)
    max_tokens: Count | None = _setting(None, "Most tokens in one forward pass", Trait.FREE)


class Selection(Settings):
    """How a saved model arrives at one summary. In `train`, the run's seed and methods decide."""

    heading = "sampling, reranking and examples"

    seed: Seed | None = _setting(None, "Seeds the draws of --temperature and --top-p")
    rerank: bool | None = _setting(None, "Choose among the beams; on for a run trained with it")
    shots_from: Name | None = _setting(
        None, "The data of --shots, if it is not that of --data or the run", Trait.PATH, "DATA"
    )
    early_stopping: bool | Literal["never"] | None = _setting(
        None, "As in transformers' generate", Trait.NO_FLAG
    )


class Data(Settings):
    """Which pairs a run uses."""

    heading = "data"

    data: Name | None = _setting(
        None, "A file, a folder of splits, a Hub name, or `sample`", _DATA_PATH
    )
    val_data: Name | None = _setting(
        None, "A validation file, in place of the folder's", _DATA_PATH
    )
    test_data: Name | None = _setting(None, "A test file, in place of the folder's", _DATA_PATH)
    extra_data: tuple[Name, ...] | None = _setting(
        None, "More training pairs, which are never validated or tested on", _DATA_PATH, "DATA"
    )
    extra_share: Annotated[float, Field(gt=0, lt=1)] | None = _setting(
        None,
        f"Their share of each epoch, up to {_MAX_EXTRA_SHARE}; by default an epoch has them all",
    )
    extra_epochs: Count | None = _setting(None, "Train on them alone first, for so many epochs")
    train_on_val: bool = _setting(False, "Train on the validation pairs too, and validate nothing")
    folds: Annotated[int, Field(ge=2)] | None = _setting(
        None, "Deal the training and validation pairs into K folds", metavar="K"
    )
    fold: Count | None = _setting(None, "The one of them to validate on, from 1", metavar="N")
    split_by: Name | None = _setting(
        None, "When splitting, keep rows alike in this field together", Trait.TEXT, "FIELD"
    )
    keep_leaks: bool = _setting(
        False, "Train also on pairs whose source is in validation or test", _INCIDENTAL
    )
    max_train_samples: Count | None = _setting(None, "Use only the first N training pairs")
    max_val_samples: Count = _setting(1000, "Use only the first N validation pairs")
    max_test_samples: Count | None = _setting(None, "Use only the first N test pairs")

    @field_validator("extra_data", mode="before")
    @classmethod
    def _any_number_of_paths(cls, value: Any) -> Any:
        paths = value if isinstance(value, list | tuple | None) else [value]
        return [os.fspath(p) if isinstance(p, os.PathLike) else p for p in paths or ()] or None


class Learning(Settings):
    """The model, and how long and how fast it learns."""

    heading = "learning"

    model: Name = _setting("facebook/bart-base", "A Hub name, a model folder or a run", Trait.PATH)
    recipe: Name = _setting("plain", "A named group of settings")
    epochs: Count | None = _setting(None, "Passes over the training pairs")
    epoch_factor: Count = _setting(1, "Multiplies the default number of epochs")
    max_steps: Count | None = _setting(None, "Stop after this many optimizer steps")
    batch_size: Count | None = _setting(None, "Pairs in one step, across all processes")
    lr: Positive | None = _setting(None, "Peak learning rate")
    optimizer: Literal["adamw", "adafactor"] = _setting("adamw", "Adafactor needs less memory")
    weight_decay: Weight = _setting(0.01, "Of the matrices; biases and norms have none")
    schedule: Literal["linear", "cosine", "constant", "inverse-sqrt"] = _setting(
        "linear", "How the rate falls after the warm-up"
    )
    warmup: Weight | None = _setting(
        None, "Steps in which the rate rises, or their share if below 1", metavar="STEPS|SHARE"
    )
    max_grad_norm: Weight = _setting(1.0, "Clip the gradient to this norm; 0 does not clip")
    seed: Seed = _setting(42, "Seeds the order, dropout and any sampling")
    dropout: Share | None = _setting(None, "Sets every dropout rate, and layer drop unless it is 0")
    validate_every: Count | None = _setting(None, "Steps between validations", metavar="STEPS")
    select_by: Name = _setting(
        "rougeL",
        "What picks the model: a validation score such as rouge2, or loss, or last",
        metavar="SCORE",
    )
    patience: CountOrZero = _setting(
        0, "Stop after N validations that trail the best; 0 never stops"
    )
    gradient_checkpointing: bool = _setting(
        False, "Recompute activations to save memory", Trait.FREE
    )

    @field_validator("warmup")
    @classmethod
    def _is_steps_or_a_share(cls, value: float | None) -> float | None:
        if value and value > 1 and not value.is_integer():
            raise ValueError("Input should be a whole number of steps, or a share below 1")
        return value


class Methods(Settings):
    """The training methods beyond plain fine-tuning."""

    heading = "methods"

    label_smoothing: Share = _setting(0.0, "The share of each target spread over all tokens")
    average_last: Annotated[float, Field(ge=0, le=1)] = _setting(
        0.0, "Keep the mean of the weights over this last share of the steps"
    )
    rerank: bool = _setting(False, "Choose among the beams by the ROUGE-L that each can expect")
    lora_rank: CountOrZero = _setting(0, "Train adapters of this rank, and save them merged")
    preference_beta: Positive = _setting(0.1, "DPO's beta: higher keeps the model more as it was")
    contrast_easy_weight: Weight = _setting(0.0, "Of the loss against other summaries")
    contrast_hard_weight: Weight = _setting(0.0, "Of the loss against swapped foci")
    contrast_negatives: Count = _setting(16, "Hard negatives drawn for a pair at each step")
    contrast_queue: Count = _setting(4096, "Earlier summaries kept as easy negatives")
    contrast_momentum: Share = _setting(0.999, "How much of the key encoder a step keeps")
    contrast_temperature: Positive = _setting(0.07, "Divides similarities")

    @property
    def contrasts(self) -> bool:
        return bool(self.contrast_easy_weight or self.contrast_hard_weight)


class Scoring(Settings):
    """Which metrics are worked out, and how. In a run, they also decide which model is kept."""

    heading = "scoring"

    metrics: tuple[Name, ...] = _setting(
        ("rouge",), "rouge, chrf, bleu, bertscore, faithfulness, overlap", Trait.INCIDENTAL, "NAME"
    )
    no_stem: bool = _setting(False, "ROUGE compares whole words, and not their stems")
    sentences: Literal["punctuation", "lines"] = _setting(
        "punctuation", "Where a sentence ends, for ROUGE-Lsum"
    )
    references_rule: Literal["best", "mean", "best-rouge1"] = _setting(
        "best", "Of several references: each score's best, the mean, or the one best in ROUGE-1"
    )
    rouge_tokenizer: Literal["auto", "porter", "unicode"] = _setting(
        "auto", "porter keeps only a-z and digits; auto goes by the references"
    )
    bertscore_model: Name | None = _setting(None, "A Hub name or a folder", Trait.PATH)
    bertscore_layer: Count | None = _setting(None, "By default, the one that bert-score takes")
    faithfulness_model: Name | None = _setting(None, "A Hub name or a folder", Trait.PATH)

    @field_validator("metrics", mode="before")
    @classmethod
    def _names_in_any_case(cls, value: Any) -> Any:
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, list | tuple):
            return value
        return [name.lower() if isinstance(name, str) else name for name in names]

    @field_validator("bertscore_model", "faithfulness_model")
    @classmethod
    def _from_any_folder(cls, name: str | None) -> str | None:
        """A folder is saved by a name that means the same from any working directory."""
        path = Path(os.path.expanduser(name or ""))  # noqa: PTH111 (Path's own can raise)
        return str(path.resolve()) if name and os.path.isdir(path) else name  # noqa: PTH112

    @property
    def scoring_options(self) -> dict[str, Any]:
        """The settings that bear on the metrics in `metrics`."""
        of_rouge = ("no_stem", "sentences", "rouge_tokenizer") if "rouge" in self.metrics else ()
        named = (name for name in Scoring.model_fields if name.split("_")[0] in self.metrics)
        return self.model_dump(include={"references_rule", *of_rouge, *named})

    def overridden(self, asked: "Scoring") -> "Scoring":
        """Return a copy in which the settings that were given in `asked` win."""
        return self.model_copy(update=asked.model_dump(exclude_unset=True))


class Reporting(Settings):
    """What the report holds."""

    heading = "report"

    group_by: tuple[Name, ...] | None = _setting(
        None, "Also give the scores by these fields", _DATA_NAME, "FIELD"
    )
    cut_references: Count | None = _setting(
        None, "Also score against references cut to N tokens", _INCIDENTAL, "N"
    )
    score_pretrained: bool = _setting(
        False, "Also score the model before its fine-tuning", _INCIDENTAL
    )
    no_examples: bool = _setting(
        False, "Keep all of the data's text out of the report", _INCIDENTAL
    )

    @field_validator("group_by", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value


class Output(Settings):
    """Where a run is written, and how often it is saved."""

    heading = "run"

    out: Name | None = _setting(
        None,
        "The folder to write; by default a new one under runs/",
        _INCIDENTAL | Trait.PATH | Trait.UNSAVED,
    )
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] | None = _setting(
        None,
        "Run once with each, in seed-N/, and give the mean and spread",
        Trait.INCIDENTAL | Trait.UNSAVED,
        "SEED",
    )
    resume: bool = _setting(
        False,
        "Start, continue or leave alone the run in --out, as it needs",
        _INCIDENTAL | Trait.UNSAVED,
    )
    save_every: Count | None = _setting(None, "Steps between checkpoints", _INCIDENTAL, "STEPS")
    save_minutes: Annotated[float, Field(ge=0)] = _setting(
        10, "Minutes between checkpoints; 0 saves none by time", _INCIDENTAL
    )
    overwrite: bool = _setting(
        False, "Replace what an earlier run wrote there", _INCIDENTAL | Trait.UNSAVED
    )
    no_test: bool = _setting(False, "Do not score the test split, for tuning", Trait.INCIDENTAL)
    track: Tracker | None = _setting(
        None, "Also log the run's figures there", _INCIDENTAL, "|".join(get_args(Tracker))
    )


class Composed(BaseModel):
    """A command's settings, as a group in each field. Flags and files give them by name alone."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def groups(cls) -> dict[str, type[Settings]]:
        return {name: cast(Any, field.annotation) for name, field in cls.model_fields.items()}

    @classmethod
    def fields(cls) -> dict[str, FieldInfo]:
        """Return the definition of every setting, by its name."""
        return {n: f for group in cls.groups().values() for n, f in group.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _grouped(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Deal settings out to their groups. The first group gets the unknown ones, to refuse."""
        grouped: dict[str, Any] = {group: {} for group in cls.groups()}
        homes = {name: g for g, kind in cls.groups().items() for name in kind.model_fields}
        for name, value in values.items():
            grouped[homes.get(name) or next(iter(grouped))][name] = value
        return grouped

    @classmethod
    def of(cls, **settings: Any) -> Self:
        return parse(cls, settings)

    def flat(self, **options: Any) -> dict[str, Any]:
        """Return the settings by name, without their groups. `options` are `model_dump`'s."""
        return {n: v for _, group in self for n, v in group.model_dump(**options).items()}

    def changed(self, **changes: Any) -> Self:
        """Return a copy in which these settings have other values."""
        return parse(type(self), self.flat(exclude_unset=True) | changes)


class Inference(Composed):
    """What `evaluate`, `predict`, `serve` and `Summarizer` may change about a saved model."""

    decoding: Decoding = Decoding()
    selection: Selection = Selection()
    hardware: Hardware = Hardware()


class Config(Composed):
    """The settings of `train` as they were asked for. `None` leaves a choice to be fitted."""

    dataset: Data = Data()
    reading: Reading = Reading()
    learning: Learning = Learning()
    methods: Methods = Methods()
    decoding: Decoding = Decoding()
    hardware: Hardware = Hardware()
    scoring: Scoring = Scoring()
    reporting: Reporting = Reporting()
    output: Output = Output()

    @property
    def saved(self) -> dict[str, Any]:
        """The settings that config.toml keeps."""
        return self.flat(exclude_none=True, exclude=settings_with(Trait.UNSAVED))

    @property
    def shareable(self) -> dict[str, Any]:
        """The settings for a model card or a tracker: no names of files, folders or fields."""
        private = settings_with(Trait.PATH | Trait.TEXT | Trait.INCIDENTAL)
        return self.flat(exclude_none=True, exclude=private)

    def paths(self, change: Callable[[str], str] = str) -> dict[str, Any]:
        """Return the settings that name files or folders, with each name put through `change`."""
        named = self.flat(include=settings_with(Trait.PATH), exclude_none=True)
        return {
            name: change(value) if isinstance(value, str) else tuple(map(change, value))
            for name, value in named.items()
        }

    def to_flags(self) -> str:
        """Return the fewest flags that give these settings."""
        implied = parse(Config, recipe_settings(self.learning.recipe)).saved
        del implied["model"]  # Its default depends on the data.
        return as_flags({k: v for k, v in self.saved.items() if implied.get(k) != v})


class ResolvedLearning(Learning):
    epochs: int
    batch_size: int
    lr: float


class ResolvedDecoding(Decoding):
    prefix: str
    max_source_length: int
    truncate: bool
    max_target_length: int
    beams: int
    guard: bool
    min_length: int
    length_penalty: float
    no_repeat_ngram_size: int


class ResolvedHardware(Hardware):
    max_tokens: int


class ResolvedConfig(Config):
    """The settings that a run trains with, each fitted to the data, the model and the machine.

    A setting that is still `None`, such as `max_steps`, is turned off.
    """

    learning: ResolvedLearning
    decoding: ResolvedDecoding
    hardware: ResolvedHardware


def fields_of(kind: type[BaseModel]) -> dict[str, FieldInfo]:
    return kind.fields() if issubclass(kind, Composed) else kind.model_fields


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(settings: Mapping[str, Any]) -> str:
    """Write settings as the flags that would be typed into a shell."""
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            opposite = name.removeprefix("no_") if name.startswith("no_") else f"no_{name}"
            words.append(flag(name if value else opposite))
        elif isinstance(value, list | tuple):
            words += [flag(name), *map(str, value)]
        elif str(value).startswith("-"):
            words.append(f"{flag(name)}={value}")
        else:
            words += [flag(name), str(value)]
    return shlex.join(words)


def parse(kind: type[S], values: Mapping[str, Any], origin: str | None = None) -> S:
    """Check settings. `origin` is the file that they came from, for the message."""
    try:
        return kind.model_validate(dict(values))
    except ValidationError as error:
        faults = []
        helps: dict[type, str] = {Scoring: "score --help", Inference: "predict --help"}
        command = helps.get(kind, "train --help-all")
        for fault in error.errors():
            name = str(fault["loc"][issubclass(kind, Composed)])
            if fault["type"] == "extra_forbidden":
                hint = suggestion(name, fields_of(kind)) or f" See `summarize {command}`."
                faults.append(f"There is no setting {name}.{hint}")
            else:
                cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
                faults.append(f"{name if origin else flag(name)} {cause}, not {fault['input']!r}.")
        raise UserError("\n".join(f"{origin}: {f}" if origin else f for f in faults)) from None


def recipe_settings(name: str) -> dict[str, Any]:
    """Return the settings that a recipe stands for."""
    known = sorted(entry.name.removesuffix(".toml") for entry in _RECIPES.iterdir())
    if name not in known:
        raise UserError(f"There is no recipe {name!r}. Choose from: {', '.join(known)}.")
    return tomllib.loads((_RECIPES / f"{name}.toml").read_text(encoding="utf-8"))


def check_data_settings(data: Data) -> None:
    """Refuse settings of the data that lack each other, or that contradict each other."""
    for name in ("extra_share", "extra_epochs"):
        if getattr(data, name) and not data.extra_data:
            raise UserError(f"{flag(name)} is for --extra-data. Pass that, or leave it out.")
    if (data.extra_share or 0) > _MAX_EXTRA_SHARE:
        refuse_or_warn(
            f"--extra-share {data.extra_share} is past the limit of {_MAX_EXTRA_SHARE}, where an "
            "epoch has 99 extra pairs for each of yours. Lower it, or use --extra-epochs."
        )
    if (data.fold or data.folds) and not 0 < (data.fold or 0) <= (data.folds or 0):
        raise UserError(
            "Pass --folds K with --fold N, from 1 to K. To run them all, use `summarize sweep`."
        )
    if data.train_on_val and data.folds:
        raise UserError(
            "--train-on-val holds no pairs out, and --folds needs some. Leave one of them out."
        )
