"""Compare the loop's loss and gradient with the plain model's, for one whole padded batch.

The reference is transformers' own loss, in float64 on the CPU. Start this under `torchrun` to
cover DDP and FSDP. `make gpu-check` does, and so do the tests, on CPU processes.
"""

import argparse
import copy
import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from summarize.batching.batch import IGNORED, Batch
from summarize.batching.order import Order
from summarize.data.tokens.ragged import Ragged
from summarize.models.families import family_of
from summarize.models.loading import start_id
from summarize.models.memory import recompute_activations
from summarize.models.tiny import FAMILIES, tiny_model, word_tokenizer
from summarize.runtime.machine import Machine, find_machine
from summarize.runtime.processes import join
from summarize.training.objectives.cross_entropy import CrossEntropy
from summarize.training.parallel import Parallel, accelerator_for
from summarize.training.schedule import Schedule
from summarize.training.step import TrainingStep

TOLERANCE = {"fp32": 1e-5, "bf16": 1e-1, "fp16": 2e-2}
VOCABULARY = 200
PROMPT = range(4, 13)
# (pairs, max_tokens, gradient checkpointing). One pair leaves every other process without rows.
SPLITS = [(7, 10_000, False), (7, 90, True), (1, 10_000, False)]


def build(family: str) -> Any:
    rates = {"bart": {"dropout": 0.0}, "llama": {}}.get(family, {"dropout_rate": 0.0})
    words = [f"w{i}" for i in range(VOCABULARY)]
    return tiny_model(family, word_tokenizer(family, words), width=64, **rates)


def random_pairs(model: Any, count: int, seed: int) -> Batch:
    random = np.random.RandomState(seed)
    sources, targets = (
        Ragged.of([random.randint(4, VOCABULARY, random.randint(2, most)) for _ in range(count)])
        for most in (70, 14)
    )
    if not model.config.is_encoder_decoder:
        sources = Ragged.of([[*PROMPT, *sources[row]] for row in range(count)])
    return Batch(sources, targets, start_id(model), model.config.pad_token_id)


def plain_loss(model: Any, pairs: Batch) -> torch.Tensor:
    """Return transformers' own loss. A decoder-only model reads each pair as one row."""
    if model.config.is_encoder_decoder:
        ids, _, mask, _, labels = pairs.padded("cpu")
        return model(input_ids=ids, attention_mask=mask, labels=labels).loss
    rows = Ragged.of([[*pairs.sources[at], *pairs.targets[at]] for at in range(len(pairs))])
    ids, mask = torch.tensor(rows.padded(pairs.pad_id)).long(), torch.tensor(rows.mask())
    is_summary = mask & (torch.arange(ids.shape[1]) >= torch.tensor(pairs.sources.lengths)[:, None])
    return model(input_ids=ids, attention_mask=mask, labels=ids.where(is_summary, IGNORED)).loss


def flat_gradient(model: Any) -> torch.Tensor:
    whole = (getattr(p.grad, "full_tensor", lambda p=p: p.grad)() for p in model.parameters())
    return torch.cat([gradient.flatten() for gradient in whole]).cpu().double()


def error(family: str, machine: Machine, count: int, max_tokens: int, recompute: bool) -> float:
    """The larger of the loss's and the gradient's errors, each relative to its norm."""
    model = build(family)
    pairs, reference = random_pairs(model, count, seed=count), copy.deepcopy(model).double()
    expected = plain_loss(reference, pairs)
    expected.backward()

    if recompute:
        recompute_activations(model)
    with accelerator_for(objective := CrossEntropy(model), machine) as accelerator:
        parallel = Parallel(objective, machine, accelerator)
        assert not objective._padded, "the padding-free pass failed its start-up check"
        is_ddp = isinstance(parallel.module, torch.nn.parallel.DistributedDataParallel)
        assert is_ddp == (machine.parallelism == "ddp"), "the model is not wrapped as it is said"
        gathered = set[torch.dtype]()
        model.lm_head.register_forward_hook(lambda layer, *_: gathered.add(layer.weight.dtype))
        step = TrainingStep(parallel, pairs, Schedule(Order(count, count), 1, 0, 1), max_tokens)
        if machine.device.type == "cuda":  # So that a CUDA graph is recorded, of other pairs.
            for _ in range(2):
                step.accumulate(random_pairs(model, count, seed=0), 1)
                step.optimizer.zero_grad()
        loss = parallel.total(step.accumulate(pairs, 1)["cross_entropy"])
    if machine.sharded:
        assert gathered == {machine.half or torch.float32}, f"FSDP gathered {gathered}"
    wanted, found = flat_gradient(reference), flat_gradient(model) / step.optimizer.loss_scale
    errors = [(found - wanted).norm() / wanted.norm(), abs(loss.item() / expected.detach() - 1)]
    return torch.stack(errors).max().item()


def check(machine: Machine, precisions: list[str]) -> Iterator[tuple[bool, str]]:
    shardings = [False, True] if machine.processes.launched else [False]
    for family, sharded, precision in itertools.product(
        [*FAMILIES, "llama"], shardings, precisions
    ):
        if precision == "fp16" and family_of(build(family).config).overflows_in_fp16:
            continue
        case = replace(machine, sharded=sharded, precision=precision)
        own = [error(family, case, *split) for split in SPLITS]
        worst, allowed = np.max(machine.processes.gather(own)), TOLERANCE[precision]
        yield worst <= allowed, f"{family}, {case.describe()}: {worst:.1e} (at most {allowed:.0e})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    device = parser.parse_args().device
    machine = find_machine(device, "auto", join(device), training=True)
    precisions = sorted({"fp32", machine.precision, "fp16" if device == "cuda" else "bf16"})
    failed = False
    for passed, text in check(machine, precisions):
        failed |= not passed
        if machine.processes.is_main:
            print("ok  " if passed else "FAIL", text, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
