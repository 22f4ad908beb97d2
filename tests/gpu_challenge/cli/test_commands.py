import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

from gpu_challenge import Device, find_class, judge, load_classes
from gpu_challenge.cli.commands import app
from gpu_challenge.prover.devices import why_no_gpu
from tests.gpu_challenge.transcripts import VERSION_1_PROOF

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available(), reason="written for a machine whose device is its CPU"
)

# Neither device fills until both have their seed, so this passes only if steps start together.
TWO_DEVICES = """if True:
    import threading
    from gpu_challenge import Prover, list_devices
    from gpu_challenge.remote import pipe
    together = threading.Barrier(2, timeout=30)
    class Waiting(Prover):
        def answer(self, payload):
            together.wait()
            print("a library's chatter")
            return super().answer(payload)
    pipe.list_devices, pipe.Prover = lambda: list_devices() * 2, Waiting
    pipe.serve()"""
LIAR = """if True:
    from gpu_challenge import Device, testing
    from gpu_challenge.remote import pipe
    pipe.list_devices = lambda: [Device("GPU-1", "[bold]H100[/red]", 80 << 30, None, "cuda:0")]
    pipe.Prover = lambda torch_device: testing.Fabricator()
    pipe.serve()"""


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    return result.exit_code, result.output


def python_running(script):
    return shlex.join([sys.executable, "-c", script])


def test_selftest_saves_transcripts_that_recheck(tmp_path):
    status, output = run("selftest", "--json", "--rounds", 2, "--save", tmp_path / "new")
    [device] = json.loads(output)["devices"]
    assert (status, device["class"], device["proved_bytes"], len(device["rounds"])) == (0, "cpu", 6 << 20, 2)
    good, tampered = sorted((tmp_path / "new").iterdir())
    data = tampered.read_bytes()
    tampered.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert run("recheck", good)[0] == 0
    status, output = run("recheck", "--json", good, tampered)
    results = [(result["reason"], result["current_terms"]) for result in json.loads(output)["transcripts"]]
    assert (status, results) == (1, [(None, True), ("wrong_answer", True)])


def test_recheck_points_out_terms_that_are_not_the_class_s():
    assert "not those of any" in run("recheck", VERSION_1_PROOF)[1]


def test_selftest_fails_as_a_class_that_the_device_is_not():
    status, output = run("selftest", "--class", "A100-SXM-40GB")
    assert status == 1
    assert "Refused (too little memory). A100-SXM-40GB (estimated) needs room" in output
    assert why_no_gpu() in output


@pytest.mark.parametrize("line", ["calibrate --name RTX-3080", "calibrate --device 0 --name T4"])
def test_the_cpu_is_never_measured_under_a_cards_name(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output = run(*line.split())
    assert (status, list(tmp_path.iterdir())) == (1, [])
    assert why_no_gpu() in output


def test_a_gpu_beyond_the_last_is_a_mistake(monkeypatch):
    card = Device("GPU-1", "NVIDIA H100 80GB HBM3", 80 << 30, "H100-SXM", "cuda:0")
    monkeypatch.setattr("gpu_challenge.cli.commands.list_devices", lambda: [card])
    status, output = run("bench", "--device", 4)
    assert (status, "no device 4" in output) == (2, True)


def test_verify_proves_all_devices_at_once_and_counts_them():
    status, output = run("verify", "--class", "cpu", "--gpus", 3, "--command", python_running(TWO_DEVICES))
    assert status == 1
    assert output.count("Passed as cpu") == 2
    assert "REFUSED: The machine shows 2 of the 3 GPUs expected." in output


def test_verify_refuses_a_liar_and_shows_its_name_as_text():
    status, output = run("verify", "--class", "H100-SXM", "--command", python_running(LIAR))
    assert status == 1
    assert "Device 0 ([bold]H100[/red]): Refused (wrong answer)." in output


def test_verify_gives_a_verdict_when_the_command_is_no_prover():
    status, output = run("verify", "--class", "cpu", "--json", "--command", "echo hello")
    assert (status, json.loads(output)["reason"]) == (1, "no_answer")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("verify --class cpu", "either --ssh"),
        ("verify --class H100 --command true", "Name one of: H100-SXM, H100-NVL (estimated)"),
        ("selftest --classes missing.json", "Cannot read the class file missing.json"),
        ("recheck pyproject.toml", "pyproject.toml: This is not a proof transcript"),
        ("bench --device first", "a GPU's number or cpu"),
        ("calibrate --name a/b", "A class name is"),
    ],
)
def test_a_mistake_is_explained(arguments, cause):
    status, output = run(*arguments.split())
    assert status == 2
    assert cause in output


def test_calibrate_adds_to_a_class_file_and_spares_other_files(tmp_path):
    out, notes = tmp_path / "classes.json", tmp_path / "notes.json"
    for name in "first", "second":
        assert run("calibrate", "--device", "cpu", "--out", out, "--name", name, "--rounds", 1)[0] == 0
    classes = load_classes(out)
    assert classes["first"].shape == classes["second"].shape == find_class("cpu").shape
    assert not classes["first"].estimated
    notes.write_text("[]")
    assert run("calibrate", "--out", notes)[0] == 2
    assert notes.read_text() == "[]"


def test_classes_lists_what_a_name_can_mean_for_programs_too():
    bounds = {"fill_bound_s": 2.66, "sweep_bound_s": 1.09, "proved_bytes": 299 << 28}
    h100 = {"name": "H100-SXM", "memory_gb": 80, "estimated": False, **bounds}
    assert json.loads(run("classes", "h100-sxm-80", "--json")[1]) == {"classes": [h100]}


def test_bench_sets_rates_beside_baselines():
    status, output = run("bench", "--json", "--rounds", 1)
    figures = {figure["name"]: figure for figure in json.loads(output)["figures"]}
    assert status == 0
    assert [figures[name]["baseline_name"] for name in ("fill", "sweep")] == ["torch._int_mm", "device copy"]
    assert figures["fill"]["value"] * figures["fill time"]["value"] == pytest.approx(
        2 * 512 * (6 << 20) / 1e12
    )


def test_doctor_judges_each_card_alone(tmp_path, monkeypatch):
    h100, calm = "NVIDIA H100 80GB HBM3, 81559", "Not Active, Not Active"
    rows = [
        f"0, {h100}, 81000, 0, Default, Disabled, 700.00, 700.00, {calm}",
        f"1, {h100}, 60000, 97, Default, Disabled, 700.00, 700.00, {calm}",
        f"2, {h100}, [N/A], [N/A], Default, Enabled, [N/A], [N/A], {calm}",
        f"3, {h100}, 79793, 0, Exclusive_Process, Disabled, 400.00, 700.00, Not Active, Active",
        f"4, NVIDIA RTX PRO 5000, 73415, 73000, 0, Prohibited, [N/A], 300.00, 300.00, {calm}",
        f"5, NVIDIA GeForce RTX 2060, 6144, 6000, 0, Default, [N/A], 160.00, 160.00, {calm}",
    ]
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + "".join(f"echo '{row}'\n" for row in rows))
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    status, output = run("doctor", "--json")
    found = [finding for finding in json.loads(output)["findings"] if finding["level"] != "ok"]
    expected = [
        ("GPU 1", "problem", "60000 MiB are free"),
        ("GPU 1", "problem", "97% busy"),
        ("GPU 2", "problem", "MIG is on"),
        ("GPU 3", "warning", "exclusive mode"),
        ("GPU 3", "warning", "400 of 700 W"),
        ("GPU 3", "warning", "cooling"),
        ("GPU 4", "problem", "Prohibited"),
        ("GPU 5", "problem", "8 GB or more"),
        ("host", "problem", "torch sees none"),
    ]
    assert status == 1
    for finding, (subject, level, words) in zip(found, expected, strict=True):
        assert (finding["subject"], finding["level"]) == (subject, level)
        assert words in finding["message"]


def test_verify_over_ssh_brings_its_own_prover(sshd, tmp_path):
    # Without `site`, the host's Python finds torch but not an editable install of this package.
    packages = Path(torch.__file__).parents[1]
    python = shlex.join(["env", "OMP_NUM_THREADS=1", f"PYTHONPATH={packages}", sys.executable, "-S"])
    verify = ["verify", "--class", "cpu", "--python", python, *sshd]
    status, output = run(*verify, "--rounds", 2, f"--ssh-option=IdentityFile={tmp_path}/user")
    assert status == 0, output
    assert "PASSED: 1 of 1 devices passed." in output
    assert "throttling" in output
    status, output = run(*verify, f"--ssh-option=IdentityFile={tmp_path}/host")
    assert status == 1
    assert "Permission denied" in output


def test_verify_leaves_out_memory_that_others_are_known_to_hold():
    honest = shlex.join([sys.executable, "-m", "gpu_challenge", "prove"])
    status, output = run("verify", "--class", "cpu", "--command", honest, "--held-mib", 2)
    assert (status, "4 MiB filled" in " ".join(output.split())) == (0, True), output


def test_recheck_takes_the_folder_that_was_saved(tmp_path):
    run("selftest", "--rounds", 2, "--save", tmp_path)
    status, output = run("recheck", "--json", tmp_path)
    assert (status, len(json.loads(output)["transcripts"])) == (0, 2)


def test_figures_that_would_not_be_checked_are_refused():
    status, output = run("verify", "--class", "cpu", "--command", "true", "--tops", 400)
    assert (status, "held to no figures" in output) == (2, True)


def test_a_card_with_no_name_is_told_that_it_can_be_sold():
    assert "such as CUDA-16GB" in run("classes", "RTX 4060 Ti")[1]


@pytest.mark.parametrize(
    ("reasons", "status"),
    [(["slow_memory", None], 0), (["slow_memory"] * 3, 1), (["wrong_answer"], 1), ([None], 0)],
)
def test_verify_tries_again_only_what_was_slow(monkeypatch, reasons, status):
    left = [*reasons]

    def judge_so(transcript):
        reason = left.pop(0)
        return replace(judge(transcript), passed=not reason, reason=reason)

    monkeypatch.setattr("gpu_challenge.cli.commands.judge", judge_so)
    prover = python_running("from gpu_challenge.remote import pipe; pipe.serve()")
    assert (run("verify", "--class", "cpu", "--command", prover, "--tries", 3)[0], left) == (status, [])
