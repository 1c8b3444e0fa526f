"""A digest of a model's weights, by which processes learn whether they hold the same model."""

import hashlib
from typing import Any

import torch


def weights_digest(model: Any) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
