"""Stand-ins for `nvidia-smi`, and for what `torch.cuda` answers with each build and driver."""

from pathlib import Path

import pytest
import torch

from summarize import UserError
from summarize.runtime import gpus
from summarize.runtime.processes import device_type, join
from tests.support import ROOT, succeed

CODE = {
    "cu130": ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"],
    "cu126": ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90a"],
    "cpu": [],
}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def make(build, capability, driver):
        tool = tmp_path / "nvidia-smi"
        tool.write_text(f"#!/bin/sh\necho 'Some Card, {capability}, {driver}.54.03'\n")
        tool.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch, "__version__", f"2.13.0+{build}")
        monkeypatch.setattr(torch.version, "cuda", {"cu130": "13.0", "cu126": "12.6"}.get(build))
        for name, answer in {
            "is_available": build != "cpu" and driver >= (580 if build == "cu130" else 525),
            "device_count": 0 if build == "cpu" else 2,
            "get_arch_list": CODE[build],
            "get_device_capability": tuple(map(int, capability.split("."))),
            "get_device_name": "Some Card",
        }.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)

    return make


@pytest.mark.parametrize(
    ("build", "capability", "driver", "cause", "remedy"),
    [
        ("cu130", "8.0", 535, "with driver 535", "torch==2.13.0+cu126 --index-url"),
        ("cu130", "7.0", 580, "no code for the Some Card", "torch==2.13.0+cu126 --index-url"),
        ("cu126", "12.0", 580, "capability 12.0", "torch==2.13.0+cu130 --index-url"),
        ("cpu", "9.0", 580, "not built for CUDA", "torch==2.13.0+cu130 --index-url"),
        ("cu130", "12.0", 570, "with driver 570", "Update the driver to 580"),
        ("cu126", "7.0", 510, "with driver 510", "Update the driver to 525"),
    ],
)
def test_a_launch_stops_and_says_which_torch_to_install(
    machine, monkeypatch, build, capability, driver, cause, remedy
):
    machine(build, capability, driver)
    for name, value in {"WORLD_SIZE": 2, "RANK": 0, "LOCAL_RANK": 0, "MASTER_ADDR": ""}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(torch.distributed, "init_process_group", None)
    with pytest.raises(UserError) as refusal:
        join("auto")
    assert [part in str(refusal.value) for part in (cause, remedy, "--device cpu")] == [True] * 3
    assert device_type("cpu", launched=True) == "cpu"


@pytest.mark.parametrize(
    ("build", "capability"),
    [("cu130", "8.9"), ("cu130", "13.0"), ("cu126", "7.0"), ("cu126", "9.0")],
)
def test_a_card_that_torch_has_code_for_is_used(machine, build, capability):
    machine(build, capability, 580)
    assert device_type("auto", launched=True) == "cuda"


def test_a_lone_process_warns_and_uses_the_cpu_unless_it_asked_for_cuda(machine, capsys):
    machine("cu130", "8.0", 535)
    assert device_type("auto") == "cpu"
    assert "warning: Using the CPU, because torch 2.13.0+cu130 cannot" in capsys.readouterr().err
    with pytest.raises(UserError, match="cu126"):
        device_type("cuda")


def test_without_nvidia_smi_torchs_own_count_shows_the_fault(machine):
    machine("cu130", "8.0", 535)
    Path("nvidia-smi").unlink()
    with pytest.raises(UserError, match="cannot start them"):
        device_type("auto", launched=True)


@pytest.mark.parametrize("setting", ["CUDA_VISIBLE_DEVICES=", "ACCELERATE_USE_CPU=true"])
def test_cards_that_were_put_aside_are_no_fault(machine, monkeypatch, setting):
    machine("cpu", "9.0", 580)
    monkeypatch.setenv(*setting.split("="))
    assert device_type("auto", launched=True) == "cpu"


def test_make_does_not_choose_the_cpu_for_a_launch_where_torch_finds_no_gpu():
    Path("python").write_text('#!/bin/sh\n[ "$1" = -c ] && echo 0 || echo "$ACCELERATE_USE_CPU."')
    Path("python").chmod(0o755)
    line = ["sh", ROOT / "scripts/launch/local.sh", "./python"]
    assert [succeed([*line, count, "x"])[0] for count in (2, 0)] == [".\n", "true.\n"]


def test_the_builds_that_we_name_serve_the_cards_that_torch_says():
    releases = getattr(torch.cuda, "PYTORCH_RELEASES_CODE_CC", None)
    if not (releases and "x86_64" in releases.get("13.0", ())):
        pytest.skip("this torch does not list its builds")
    for tag, _, served in gpus._BUILDS:
        code = releases[f"{tag[2:4]}.{tag[4:]}"]["x86_64"]
        assert (served.start, served.stop) == (min(code), max(code) + 10)
