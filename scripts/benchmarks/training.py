"""One epoch over the same pairs, by our training step and by `Seq2SeqTrainer` or `SFTTrainer`."""

import math
import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
import transformers
from transformers.pytorch_utils import Conv1D

from scripts.benchmarks.turns import Clock, Systems, measure, now, without
from scripts.benchmarks.workloads import Workload
from summarize.batching.order import Order
from summarize.models.fast.graphs import SWITCH
from summarize.models.fast.linear import in_float32, mkl_is_slow, product
from summarize.models.loading import open_model
from summarize.models.memory import default_max_tokens
from summarize.runtime.allocator import keeping_memory
from summarize.runtime.machine import Machine
from summarize.training.objectives.cross_entropy import CrossEntropy
from summarize.training.parallel import Parallel, accelerator_for
from summarize.training.schedule import Schedule
from summarize.training.step import TrainingStep

LR = 5e-5
# On a CPU, a tuned `SFTTrainer` accumulates a step from passes of this many pairs. Sorted ones
# have less padding then, and a padding-free row less attention, which sdpa computes in full.
_PAIRS_A_PASS = 4
_MEETS_THE_SOURCE = re.compile(r"encoder\.|encoder_attn\.[kv]_proj$|EncDecAttention\.[kv]$")


@dataclass(frozen=True)
class Epoch:
    workload: Workload
    batch_size: int
    rounds: int
    compile_peer: bool = False
    # Parts of the names of systems to leave out.
    skip: tuple[str, ...] = ()
    # One precision for all systems, in place of each one's own.
    precision: str | None = None
    apart: bool = False

    @property
    def our_precision(self) -> str:
        return self.precision or ("bf16" if self.workload.device == "cuda" else "fp32")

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
        flops = {
            name: 6 * layer.weight.numel()
            for name, layer in model.named_modules()
            if isinstance(layer, torch.nn.Linear | Conv1D)
        }
        if epoch.workload.has_encoder:
            self._source = sum(n for name, n in flops.items() if _MEETS_THE_SOURCE.search(name))
            self._target, self._needless = sum(flops.values()) - self._source, 0
        else:
            # Only a summary needs the output layer. Nothing reads its last token, and a step needs
            # the prompts' common beginning once.
            self._target = sum(flops.values())
            self._source = self._target - 6 * model.get_output_embeddings().weight.numel()
            shared = epoch.workload.pairs.sources.shared_length()
            self._needless = epoch.batch_size + shared * (epoch.batch_size - 1)

    def after(self, step: int, source_tokens: int = 0, target_tokens: int = 0) -> None:
        if step > self._warm_up:
            self._work += self._source * (source_tokens - self._needless)
            self._work += self._target * target_tokens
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
    ours(epoch, epoch.our_precision, clock)


def trainer(epoch: Epoch, options: dict[str, Any], clock: Clock) -> None:
    """Train with the stock trainer for this kind of model, on our token ids."""
    if "optim" in options:
        # In bf16, torch picks cuDNN's attention on recent cards. That plans anew for each padded
        # length, which takes several times as long as the step.
        torch.backends.cuda.enable_cudnn_sdp(False)
    # Else the first lengths are compiled for as if they were the only ones.
    os.environ["ACCELERATE_DYNAMO_USE_DYNAMIC"] = "true"
    workload, seen = epoch.workload, []
    passes = options.get("gradient_accumulation_steps", 1)
    with tempfile.TemporaryDirectory() as folder:
        arguments = {
            "output_dir": folder,
            "per_device_train_batch_size": epoch.batch_size // passes,
            "num_train_epochs": 1,
            "use_cpu": workload.device == "cpu",
            "save_strategy": "no",
            "report_to": "none",
            "disable_tqdm": True,
        }
        stock = (seq2seq_trainer if workload.has_encoder else sft_trainer)(
            workload, arguments | options
        )
        collate, rounds = stock.data_collator, Rounds(epoch, stock.model, clock)

        def counting_collate(rows: list[dict[str, Any]]) -> Any:
            inputs = sum(len(row["input_ids"]) for row in rows)
            labels = sum(label >= 0 for row in rows for label in row["labels"])
            seen.append((inputs if workload.has_encoder else inputs - labels, labels))
            return collate(rows)

        class Callback(transformers.TrainerCallback):
            def on_train_begin(self, *_: Any, **__: Any) -> None:
                rounds.after(0)

            def on_step_end(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
                step = state.global_step
                rounds.after(step, *np.sum(seen[(step - 1) * passes : step * passes], 0).tolist())

        stock.data_collator = counting_collate
        stock.add_callback(Callback())
        stock.train()


def _ids(workload: Workload) -> list[tuple[list[int], list[int]]]:
    sources, targets = workload.pairs.sources, workload.pairs.targets
    return [(sources[i].tolist(), targets[i].tolist()) for i in range(len(sources))]


def seq2seq_trainer(workload: Workload, arguments: dict[str, Any]) -> Any:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(workload.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(workload.model)
    multiple = 8 if arguments.get("bf16") else None  # What the quick kernels need.
    return transformers.Seq2SeqTrainer(
        model,
        transformers.Seq2SeqTrainingArguments(**arguments),
        transformers.DataCollatorForSeq2Seq(tokenizer, model, pad_to_multiple_of=multiple),
        [{"input_ids": source, "labels": target} for source, target in _ids(workload)],
    )


def sft_trainer(workload: Workload, arguments: dict[str, Any]) -> Any:
    """Return TRL's trainer, with prompt-completion rows as it tokenizes them, and none cut."""
    import datasets
    import trl

    rows = [
        {"input_ids": prompt + summary, "completion_mask": [0] * len(prompt) + [1] * len(summary)}
        for prompt, summary in _ids(workload)
    ]
    # In float32, as TRL loads a model by name. Its bf16 is autocast.
    model = transformers.AutoModelForCausalLM.from_pretrained(workload.model, dtype=torch.float32)
    config = trl.SFTConfig(completion_only_loss=True, max_length=None, **arguments)
    return trl.SFTTrainer(model, config, train_dataset=datasets.Dataset.from_list(rows))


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
    dtype = torch.bfloat16 if epoch.our_precision == "bf16" else torch.float32
    n = 4 if device == "cuda" else 1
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
            if in_float32(a) and mkl_is_slow():
                others.append(_rate(partial(product, a, b), flops, 1))
        clock.end(0)
        clock.result.outputs.append((max(own), max(own + others)))


def _has_bf16(device: str) -> bool:
    """Whether the device multiplies in bf16. Where it is emulated, it is far slower."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    found = getattr(torch.cpu, "get_capabilities", dict)()
    return any(has for name, has in found.items() if name.endswith("bf16"))


def _seq2seq_peers(epoch: Epoch) -> dict[str, dict[str, Any]]:
    """Return the options of each `Seq2SeqTrainer`, by its name. The last is the one to compile."""
    tuned = {"train_sampling_strategy": "group_by_length", "optim": "adamw_torch_fused"}
    if epoch.workload.device == "cpu" or epoch.precision:
        asked = {"bf16": epoch.precision == "bf16"}
        return {"Trainer, defaults": asked, "Trainer, at its best": tuned | asked}
    # While the host sets the pace, TF32 can beat bf16, whose casts are further kernels.
    return {
        "Trainer, defaults": {},
        "Trainer, tuned, TF32": tuned | {"tf32": True},
        "Trainer, tuned, bf16": tuned | {"bf16": True},
    }


def sft_peers(epoch: Epoch) -> dict[str, dict[str, Any]]:
    """Return the options of each `SFTTrainer`, by its name. The last is the one to compile.

    Its defaults are bf16 on any device, gradient checkpointing, fused AdamW and a chunked loss.
    Packing would change the pairs of a step, and `padding_free` saves the same padding.
    """
    device, size = epoch.workload.device, epoch.batch_size
    default = epoch.precision or "bf16"
    best = epoch.precision or ("bf16" if _has_bf16(device) else "fp32")
    tuned = {"gradient_checkpointing": False, "optim": "adamw_torch_fused", "bf16": best == "bf16"}
    if device == "cpu":
        tuned["gradient_accumulation_steps"] = size // math.gcd(size, _PAIRS_A_PASS)
    else:
        tuned["pad_to_multiple_of"] = 8  # Its 128 is for cuDNN's attention, which is off here.
    return {
        f"SFTTrainer, defaults, {default}": {"bf16": default == "bf16"},
        f"SFTTrainer, padding-free, {best}": tuned | {"padding_free": True},
        f"SFTTrainer, grouped, {best}": tuned | {"train_sampling_strategy": "group_by_length"},
    }


def _systems(epoch: Epoch) -> Systems:
    workload = epoch.workload
    peers = _seq2seq_peers(epoch) if workload.has_encoder else sft_peers(epoch)
    if epoch.compile_peer:
        name, tuned = list(peers.items())[-1]
        peers[f"{name.split(',')[0]}, compiled"] = tuned | {"torch_compile": True}
    systems = {name: partial(trainer, epoch, options) for name, options in peers.items()}
    systems["limit"] = partial(matrix_multiply, epoch)
    if workload.device == "cuda" and workload.has_encoder:
        systems["summarize, no CUDA graphs"] = partial(ours_without_graphs, epoch)
    if (
        workload.device == "cpu"
        and not (workload.has_encoder or epoch.precision)
        and _has_bf16("cpu")
    ):
        systems["summarize, bf16"] = partial(ours, epoch, "bf16")
    return systems | {"summarize": partial(ours, epoch, epoch.our_precision)}


def compare(epoch: Epoch) -> str:
    systems = without(_systems(epoch), epoch.skip)
    if epoch.steps - epoch.warm_up < epoch.rounds:
        raise SystemExit("A round needs a step of its own. Raise --pairs, or lower --rounds.")
    if any("SFTTrainer" in name for name in systems) and not find_spec("trl"):
        raise SystemExit('TRL is missing. Run `pip install -c constraints.txt ".[bench]"`.')
    results = measure(systems, epoch.rounds, epoch.workload.device, epoch.apart)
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
    note = f"The limit: {limit / 1e9:,.0f} GFLOP/s in {epoch.our_precision}, as summarize trains."
    if of_torch < limit:
        share = results["summarize"].rate / of_torch
        note += f" `torch.mm` reaches {of_torch / 1e9:,.0f}, and summarize {share:.0%} of that."
    return "\n".join([*lines, "", note])
