"""One epoch over the same pairs, by our training step and by `Seq2SeqTrainer`."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers

from scripts.benchmarks.turns import Clock, measure, now
from scripts.benchmarks.workloads import Workload
from summarize.batching.order import Order
from summarize.models.fast.graphs import SWITCH
from summarize.models.fast.linear import mkl_is_slow, product
from summarize.models.loading import open_model
from summarize.models.memory import default_max_tokens
from summarize.runtime.allocator import keeping_memory
from summarize.runtime.machine import Machine
from summarize.training.objectives.cross_entropy import CrossEntropy
from summarize.training.parallel import Parallel, accelerator_for
from summarize.training.schedule import Schedule
from summarize.training.step import TrainingStep

LR = 5e-5


@dataclass(frozen=True)
class Epoch:
    workload: Workload
    batch_size: int
    rounds: int
    compile_peer: bool = False
    # Parts of the names of systems to leave out.
    skip: tuple[str, ...] = ()

    @property
    def steps(self) -> int:
        return len(self.workload.pairs) // self.batch_size

    @property
    def warm_up(self) -> int:
        """The untimed steps, in which a GPU or a compiler meets the shapes.

        The trainer sorts each quarter of an epoch of up to 200 steps by length, so the first
        quarter has all lengths.
        """
        return self.steps // 4 if self.workload.device == "cuda" or self.compile_peer else 0


class Rounds:
    """Cuts a system's steps into rounds, and counts their useful FLOPs."""

    def __init__(self, epoch: Epoch, model: Any, clock: Clock) -> None:
        self._clock, self._work, self._warm_up = clock, 0.0, epoch.warm_up
        timed = epoch.steps - epoch.warm_up
        self._ends = [epoch.warm_up + timed * n // epoch.rounds for n in range(epoch.rounds + 1)]
        # 6 FLOPs for each weight of a linear layer that a real token meets; none for attention.
        self._source = self._target = 0
        for name, layer in model.named_modules():
            if isinstance(layer, torch.nn.Linear):
                cross = name.endswith(
                    (
                        "encoder_attn.k_proj",
                        "encoder_attn.v_proj",
                        "EncDecAttention.k",
                        "EncDecAttention.v",
                    )
                )
                if cross or "encoder." in name:
                    self._source += 6 * layer.weight.numel()
                else:
                    self._target += 6 * layer.weight.numel()

    def after(self, step: int, source_tokens: int = 0, target_tokens: int = 0) -> None:
        if step > self._warm_up:
            self._work += self._source * source_tokens + self._target * target_tokens
        if step in self._ends[1:]:
            self._clock.end(self._work)
            self._work = 0.0
        if step in self._ends[:-1]:
            self._clock.begin()


def ours(epoch: Epoch, precision: str, clock: Clock) -> None:
    store, model = epoch.workload.pairs, open_model(epoch.workload.model).load_weights()
    machine = Machine(torch.device(epoch.workload.device), precision)
    order, steps = Order(len(store), epoch.batch_size, shuffle=True), epoch.steps
    schedule, rounds = Schedule(order, steps, LR, steps), Rounds(epoch, model, clock)

    objective, max_tokens = CrossEntropy(model), default_max_tokens(model, machine)
    with accelerator_for(objective, machine) as accelerator, keeping_memory(machine.device.type):
        make_step = TrainingStep(
            Parallel(objective, machine, accelerator), store, schedule, max_tokens
        )
        rounds.after(0)
        for step in range(1, steps + 1):
            make_step(step)
            rows = schedule.rows(step)
            rounds.after(
                step, *(int(s.lengths[rows].sum()) for s in (store.sources, store.targets))
            )


def ours_without_graphs(epoch: Epoch, clock: Clock) -> None:
    os.environ[SWITCH] = "1"
    ours(epoch, "bf16", clock)


def trainer(epoch: Epoch, options: dict[str, Any], clock: Clock) -> None:
    if options:
        # In bf16, torch picks cuDNN's attention on recent cards. That plans anew for each padded
        # length, which takes several times as long as the step.
        torch.backends.cuda.enable_cudnn_sdp(False)
    # Else the first lengths are compiled for as if they were the only ones.
    os.environ["ACCELERATE_DYNAMO_USE_DYNAMIC"] = "true"
    workload, seen = epoch.workload, []
    multiple = 8 if options.get("bf16") else None  # What the quick kernels need.
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(workload.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(workload.model)
    collate, rounds = (
        transformers.DataCollatorForSeq2Seq(tokenizer, model, pad_to_multiple_of=multiple),
        Rounds(epoch, model, clock),
    )

    def counting_collate(rows: list[dict[str, Any]]) -> Any:
        seen.append([sum(len(row[side]) for row in rows) for side in ("input_ids", "labels")])
        return collate(rows)

    class Callback(transformers.TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            rounds.after(0)

        def on_step_end(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
            rounds.after(state.global_step, *seen[state.global_step - 1])

    sources, targets = workload.pairs.sources, workload.pairs.targets
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.Seq2SeqTrainingArguments(
            folder,
            per_device_train_batch_size=epoch.batch_size,
            num_train_epochs=1,
            use_cpu=workload.device == "cpu",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            **options,
        )
        transformers.Seq2SeqTrainer(
            model,
            arguments,
            counting_collate,
            [
                {"input_ids": sources[i].tolist(), "labels": targets[i].tolist()}
                for i in range(len(sources))
            ],
            callbacks=[Callback()],
        ).train()


def _rate(multiply: Callable[[], Any], flops: int, at_once: int) -> float:
    multiply()
    count, started = 0, now()
    while (seconds := now() - started) < 1:
        for _ in range(at_once):
            multiply()
        count += at_once
    return flops * count / seconds


def matrix_multiply(epoch: Epoch, clock: Clock) -> None:
    """The limit: a second of large products in each round, in the fastest of three shapes.

    Each round gives the rate of `torch.mm`, and that of the quickest library.
    """
    device = epoch.workload.device
    dtype, n = (torch.bfloat16, 4) if device == "cuda" else (torch.float32, 1)
    shapes = n * np.array([(2048, 2048, 2048), (1536, 768, 3072), (1536, 768, 768)])
    for _ in range(epoch.rounds):
        clock.begin()
        own, others = [], []
        for rows, inner, columns in shapes.tolist():
            a, b, out = (
                torch.randn(size, dtype=dtype, device=device)
                for size in ((rows, inner), (inner, columns), (rows, columns))
            )
            flops = 2 * rows * inner * columns
            own.append(_rate(partial(torch.mm, a, b, out=out), flops, n * n))
            if device == "cpu" and mkl_is_slow():
                others.append(_rate(partial(product, a, b), flops, 1))
        clock.end(0)
        clock.result.outputs.append((max(own), max(own + others)))


def _systems(epoch: Epoch) -> dict[str, Callable[[Clock], None]]:
    tuned = {"train_sampling_strategy": "group_by_length", "optim": "adamw_torch_fused"}
    if epoch.workload.device == "cpu":
        peers = {"defaults": {}, "at its best": tuned}
        own = {"summarize": partial(ours, epoch, "fp32")}
    else:
        # While the host sets the pace, TF32 can beat bf16, whose casts are further kernels.
        peers = {"defaults": {}, "tuned, TF32": tuned | {"tf32": True}}
        peers["tuned, bf16"] = tuned = tuned | {"bf16": True}
        own = {
            "summarize, no CUDA graphs": partial(ours_without_graphs, epoch),
            "summarize": partial(ours, epoch, "bf16"),
        }
    if epoch.compile_peer:
        peers["compiled"] = tuned | {"torch_compile": True}
    stock = {
        f"Trainer, {name}": partial(trainer, epoch, options) for name, options in peers.items()
    }
    return stock | {"limit": partial(matrix_multiply, epoch)} | own


def compare(epoch: Epoch) -> str:
    systems = {n: s for n, s in _systems(epoch).items() if not any(p in n for p in epoch.skip)}
    results = measure(systems, epoch.rounds, epoch.workload.device)
    of_torch, limit = np.mean(results.pop("limit").outputs, axis=0)
    lines = [
        "| system | seconds | summarize is faster by | share of the limit | peak GiB |",
        "|---|---|---|---|---|",
    ]
    for name, result in results.items():
        ratio = "" if name == "summarize" else results["summarize"].ratio_to(result)
        lines.append(
            f"| {name} | {sum(result.seconds):.2f} | {ratio} | {result.rate / limit:.0%} "
            f"| {result.peak_gib:.1f} |"
        )
    note = f"The limit: {limit / 1e9:,.0f} GFLOP/s."
    if of_torch < limit:
        share = results["summarize"].rate / of_torch
        note += f" `torch.mm` reaches {of_torch / 1e9:,.0f}, and summarize {share:.0%} of that."
    return "\n".join([*lines, "", note])
