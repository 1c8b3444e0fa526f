"""Sampling whose draws follow from the seed and the source, and not from the batch around it."""

import zlib

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, TemperatureLogitsWarper, TopPLogitsWarper

from summarize.data.tokens.ragged import Ints, Ragged


def seed_of(source: Ints, config: GenerationConfig) -> int:
    return zlib.crc32(np.asarray(source, np.int32).tobytes(), config.sampling_seed)


class Sampler:
    """Adds Gumbel noise to log-probabilities. The largest of them is then a sample."""

    def __init__(self, sources: Ragged, config: GenerationConfig) -> None:
        seeds = (seed_of(sources[row], config) for row in range(len(sources)))
        self._generators = list(map(np.random.default_rng, seeds))
        self._warpers = [TemperatureLogitsWarper(float(config.temperature))]
        self._warpers += [TopPLogitsWarper(config.top_p)] if config.top_p < 1 else []

    def __call__(self, log_probabilities: Tensor, rows: Ints) -> Tensor:
        """`rows` are the sources that are still being written."""
        # With the likeliest at 0, no temperature can turn them all into minus infinity.
        log_probabilities = log_probabilities - log_probabilities.amax(1, keepdim=True)
        for warp in self._warpers:
            log_probabilities = warp(None, log_probabilities)
        size = log_probabilities.shape[1]
        noise = np.stack([self._generators[row].gumbel(size=size) for row in rows])
        return log_probabilities + torch.from_numpy(noise).to(log_probabilities)
