"""What the judges share: opening a model, and running it on batches of like length."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from summarize.data.tokens.vocabulary import TransformersVocabulary
from summarize.runtime import hub
from summarize.runtime.allocator import keeping_memory
from summarize.runtime.errors import UserError
from summarize.runtime.hub import loading
from summarize.runtime.machine import find_machine
from summarize.runtime.processes import Processes

# One input of a model: its `input_ids`, and whatever else the tokenizer gives for each token.
Input = dict[str, list[int]]
# Called with the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]

_BATCH_TOKENS_ON_CPU, _BATCH_TOKENS = 1024, 16384
USUAL_POSITIONS = 512
# A tokenizer with no limit of its own states one above this.
_NO_LIMIT = 10**9
_LEAST_ROOM = 8
_MODEL_FILES = (".safetensors", ".bin", ".json", ".model", ".txt")


class Judge:
    """A pretrained model that only reads. No remote code runs, and no pickle is trusted."""

    # The flag that names the model, and names that work.
    flag: str
    examples: str
    model: Any

    def __init__(self, name: str, device: str) -> None:
        self.name, self.is_folder = name, Path(name).is_dir()
        self.machine = find_machine(device, "fp32", Processes(), training=False)
        if not self.is_folder and hub.is_mistyped_path(name):
            raise UserError(f"There is no folder {name}. Check {self.flag}.")
        if self.is_folder and not Path(name, "config.json").is_file():
            raise UserError(f"{name} has no config.json. Give {self.flag} a model's own folder.")
        online = not self.is_folder and hub.is_online(name, None, self.flag, self.examples)
        self._origin = {"local_files_only": not online, "trust_remote_code": False}
        with loading(name, "configuration"):
            self.config = transformers.AutoConfig.from_pretrained(name, **self._origin)
        with loading(name, "tokenizer"):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, **self._origin)
        # With no tokenizer files, transformers makes one that knows only control tokens.
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids) + 2:
            raise UserError(f"{name} has no tokenizer. Save one there with `save_pretrained`.")
        self.vocabulary = TransformersVocabulary(self.tokenizer)
        self.positions = self._positions()
        self.identity = self._identity()

    def unsuitable(self, fault: str) -> UserError:
        return UserError(f"{self.name} {fault}. Give {self.flag} a model such as {self.examples}.")

    def room_beside(self, taken: int) -> int:
        """Return how many tokens of text fit in an input beside `taken` other tokens."""
        if self.positions - taken < _LEAST_ROOM:
            raise self.unsuitable(f"reads only {self.positions} tokens at a time")
        return self.positions - taken

    def load_weights(self, kind: Any, unused: tuple[str, ...] = ()) -> Any:
        """Load the model by an Auto class. Only the weights under `unused` may be missing."""
        with self.machine.isolated(), loading(self.name, "weights"):
            model, report = kind.from_pretrained(
                self.name,
                config=self.config,
                dtype=torch.float32,
                weights_only=True,
                output_loading_info=True,
                **self._origin,
            )
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
            raise self.unsuitable(f"lacks {len(missing)} weights, such as {missing[0]}")
        return model

    def run(
        self, inputs: Sequence[Input], forward: Callable[..., torch.Tensor], report: Progress
    ) -> list[torch.Tensor]:
        """Call `forward` on padded batches, and return each input's row of the result."""
        device = self.machine.device
        lengths = [len(one["input_ids"]) for one in inputs]
        found: dict[int, torch.Tensor] = {}
        done, total = 0, sum(lengths)
        budget = _BATCH_TOKENS_ON_CPU if device.type == "cpu" else _BATCH_TOKENS
        with self.machine.isolated(), torch.no_grad(), keeping_memory(device.type):
            self.model.to(device)
            for rows in _batches(lengths, budget):
                batch = self._padded([inputs[row] for row in rows])
                found.update(zip(rows, forward(**batch), strict=True))
                done += sum(lengths[row] for row in rows)
                report(done / total)
        return [found[row] for row in range(len(inputs))]

    def _padded(self, inputs: list[Input]) -> dict[str, torch.Tensor]:
        masked = [one | {"attention_mask": [1] * len(one["input_ids"])} for one in inputs]
        return {
            key: torch.nn.utils.rnn.pad_sequence(
                [torch.tensor(one[key]) for one in masked],
                batch_first=True,
                padding_value=self.vocabulary.pad_id if key == "input_ids" else 0,
            ).to(self.machine.device)
            for key in masked[0]
        }

    def _positions(self) -> int:
        """Return how many tokens one input may have."""
        embedded = getattr(self.config, "max_position_embeddings", -1)
        stated = self.tokenizer.model_max_length
        if stated > embedded > 0:
            return embedded - 2  # RoBERTa and its kin count two positions that they cannot use.
        return stated if stated < _NO_LIMIT else USUAL_POSITIONS

    def _identity(self) -> str:
        """Return the name and the Hub commit, or a folder's hash, for a signature."""
        if not self.is_folder:
            return f"{self.name}@{(hub.cached_revision(self.name) or 'unknown')[:8]}"
        digest = hashlib.sha256()
        for path in sorted(Path(self.name).iterdir()):
            if path.suffix in _MODEL_FILES and path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return f"local@{digest.hexdigest()[:8]}"


def _batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Yield row numbers, longest first, in batches that pad to at most `budget` tokens."""
    order, at = sorted(range(len(lengths)), key=lambda row: -lengths[row]), 0
    while at < len(order):
        count = max(1, budget // lengths[order[at]])
        yield order[at : at + count]
        at += count


def windows(length: int, size: int, overlap: int) -> list[range]:
    """Cover `length` with the fewest evenly spaced ranges of `size` that share `overlap`."""
    if length <= size:
        return [range(length)]
    steps = -((size - length) // (size - overlap))
    starts = ((length - size) * step // steps for step in range(steps + 1))
    return [range(start, start + size) for start in starts]
