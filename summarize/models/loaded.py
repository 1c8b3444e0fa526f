"""A model that is in memory already, made into a folder so that it trains as any other does."""

import copy
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers

from summarize.models.loading import saving
from summarize.runtime.pretrained import quiet_transformers

_TOKENS = ("decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id")


@contextmanager
def as_folder(model: Any, tokenizer: Any) -> Iterator[Path]:
    """A temporary folder with the two. They themselves are left as they are."""
    if not isinstance(model, transformers.PreTrainedModel):
        raise TypeError(
            f"model must be a name, a folder or a transformers model, not {type(model).__name__}. "
            "Of a PEFT model, pass merge_and_unload()."
        )
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise TypeError("a loaded model needs its transformers tokenizer, as tokenizer=")
    # Saving changes the config, and refuses decoding settings that training would not even read.
    (saved := copy.copy(model)).config = copy.deepcopy(model.config)
    own = getattr(model, "generation_config", None)
    tokens = {name: getattr(own, name, None) for name in _TOKENS}
    saved.generation_config = transformers.GenerationConfig(**tokens)
    # Under a launcher only the first process would write, and machines need not share a disk.
    vars(saved)["should_save_on_this_rank"] = lambda _: True
    with tempfile.TemporaryDirectory() as scratch:
        with saving(folder := Path(scratch) / "loaded-model"), quiet_transformers():
            saved.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        yield folder
