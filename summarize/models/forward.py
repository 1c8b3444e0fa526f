"""The forward pass of training."""

from typing import Any

import torch
from torch import Tensor

from summarize.batching.batch import Batch


def padded_logits(model: Any, batch: Batch, device: torch.device) -> Tensor:
    """The model's own forward pass: a row of logits for each real target token."""
    padded = batch.padded(device)
    logits = model(
        input_ids=padded.input_ids,
        attention_mask=padded.attention_mask,
        decoder_input_ids=padded.decoder_input_ids,
        use_cache=False,
    ).logits
    real = torch.as_tensor(batch.targets.mask().ravel().nonzero()[0], device=device)
    return logits.flatten(0, 1).index_select(0, real)
