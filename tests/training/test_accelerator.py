"""What Accelerate does for us, and why the rest is our own."""

import pickletools
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator, DistributedType, FullyShardedDataParallelPlugin, PartialState
from accelerate.data_loader import prepare_data_loader
from accelerate.scheduler import AcceleratedScheduler
from torch.utils.data import DataLoader

from summarize import UserError
from summarize.batching.order import Order
from summarize.training.objectives.cross_entropy import CrossEntropy
from summarize.training.parallel import Parallel, _fresh_state, _wrap_in_ddp, accelerator_for
from summarize.training.schedule import Schedule
from summarize.training.step import TrainingStep
from tests.models.test_forward import CPU, batch_of, build
from tests.support import steps


@pytest.fixture
def own_state():
    with _fresh_state():
        yield


def test_precisions_may_differ_between_runs_and_from_the_callers_accelerator(train, own_state):
    callers = Accelerator(cpu=True, mixed_precision="bf16", gradient_accumulation_steps=3)
    full, half, again = (
        steps(train(out=str(at), precision=precision, max_steps=1), "loss")
        for at, precision in enumerate(["fp32", "bf16", "fp32"])
    )
    assert half != full == again
    assert (callers.mixed_precision, callers.gradient_accumulation_steps) == ("bf16", 3)
    assert Accelerator(cpu=True).mixed_precision == "bf16"


def test_a_launchers_option_changes_no_gradient_or_is_refused_at_once(train, monkeypatch, capsys):
    expected = steps(train(out="plain", max_steps=2), "grad_norm")
    monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", "INDUCTOR")
    assert steps(train(max_steps=2), "grad_norm") == expected
    assert "--dynamo_backend is not used" in capsys.readouterr().err
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    with pytest.raises(UserError, match="multiply --batch-size by 4"):
        train(out="refused")
    assert not Path("refused").exists()


def test_a_group_of_one_is_wrapped_in_ddp_where_accelerate_leaves_that_out(tmp_path):
    """On a GPU it wraps only from two processes up. Here it has not joined the group at all."""
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/group", rank=0, world_size=1)
    try:
        with accelerator_for(objective := CrossEntropy(build("bart")), CPU) as accelerator:
            assert accelerator.distributed_type == "NO"
            module = _wrap_in_ddp(objective, accelerator)
        assert isinstance(module, torch.nn.parallel.DistributedDataParallel)
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    "variable",
    ["LOCAL_RANK=0", "PMI_SIZE=4", "OMPI_COMM_WORLD_SIZE=4", "ACCELERATE_USE_DEEPSPEED=true"],
)
def test_a_lone_process_joins_no_group_for_a_stray_variable(monkeypatch, variable):
    monkeypatch.setenv(*variable.split("="))
    monkeypatch.setattr(torch.distributed, "init_process_group", None)
    with accelerator_for(CrossEntropy(build("bart")), CPU) as accelerator:
        assert (accelerator.distributed_type, accelerator.device) == ("NO", CPU.device)


def test_a_prepared_objective_can_still_run_in_float32():
    objective, half = CrossEntropy(build("bart")), replace(CPU, precision="bf16")
    batch = batch_of(objective.model, [(9, 3)])
    with accelerator_for(objective, half) as accelerator:
        objective._place(half)
        expected = objective(batch)
        assert _wrap_in_ddp(objective, accelerator)(batch) == expected


def test_loss_scaling_skips_an_overflow_and_is_saved_with_the_optimizer():
    """Accelerate makes a scaler only for a GPU, so this one is given its CPU form."""

    def make(precision):
        objective = CrossEntropy(build("bart"))
        with accelerator_for(objective, replace(CPU, precision=precision)) as accelerator:
            if precision == "fp16":
                options = accelerator.scaler_handler.to_kwargs()
                accelerator.scaler, accelerator.native_amp = (
                    torch.GradScaler("cpu", **options),
                    True,
                )
            pairs, schedule = (
                batch_of(objective.model, [(9, 3)] * 2),
                Schedule(Order(2, 2), 9, 0.1, 9),
            )
            step = TrainingStep(Parallel(objective, CPU, accelerator), pairs, schedule, 99)
            norm, weight = step(1).grad_norm, objective.model.lm_head.weight
            if precision == "fp16":
                before = weight.clone()
                weight.register_hook(lambda gradient: gradient * torch.inf)
                assert (step(2).grad_norm, torch.equal(weight, before)) == (None, True)
        return step.optimizer, norm

    (scaled, norm), (plain, expected) = make("fp16"), make("fp32")
    assert norm == pytest.approx(expected, rel=1e-2)
    assert (scaled.loss_scale, plain.loss_scale, plain.counters()["scaler"]) == (512, 1, {})
    scaled.restore(scaled.counters() | {"scaler": scaled.counters()["scaler"] | {"scale": 64.0}})
    assert scaled.loss_scale == 64


def test_accelerates_loaders_repeat_rows(own_state):
    Accelerator(cpu=True)
    loaders = (
        prepare_data_loader(DataLoader(range(7), 2), num_processes=2, process_index=rank)
        for rank in range(2)
    )
    assert sum(len(batch) for loader in loaders for batch in loader) == 8


def test_accelerates_scheduler_steps_once_for_each_process(own_state):
    accelerator = Accelerator(cpu=True)
    optimizer = accelerator.prepare(torch.optim.SGD([torch.zeros(1, requires_grad=True)]))
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    optimizer.step()
    PartialState().num_processes = 2
    AcceleratedScheduler(scheduler, optimizer).step()
    assert scheduler.last_epoch == 2


def test_accelerates_saved_state_holds_pickles(own_state, tmp_path):
    Accelerator(cpu=True).save_state(tmp_path / "state")
    with zipfile.ZipFile(next((tmp_path / "state").iterdir())) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".pkl"))
        assert "GLOBAL" in {code.name for code, _, _ in pickletools.genops(archive.read(name))}


def test_accelerates_fsdp_plugin_is_ignored_on_a_cpu(own_state, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    PartialState(cpu=True).distributed_type = DistributedType.MULTI_CPU
    accelerator = Accelerator(cpu=True, fsdp_plugin=FullyShardedDataParallelPlugin(fsdp_version=2))
    assert accelerator.distributed_type == DistributedType.MULTI_CPU
