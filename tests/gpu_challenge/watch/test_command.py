"""The command, the bundle and the probing, against a stand-in for the driver's libraries."""

import ast
import ctypes.util
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import gpu_challenge.watch
from gpu_challenge.cli.commands import app
from gpu_challenge.watch import _kernels, _processes, bundle
from tests.gpu_challenge.watch.stand_in import FIRST, SECOND, build_driver

HURRIED = """import json, time
from gpu_challenge.watch import watch
time.sleep = lambda seconds: None
for event in watch(state_every_s=0):
    if event["event"] == "state" and event["cards"][0]["probes"] == 40:
        print(json.dumps(event))
        break
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


def run(*arguments, **variables):
    result = CliRunner().invoke(app, ["watch", *arguments], env=variables, catch_exceptions=False)
    return result.exit_code, result.output


def state_after_40_probes(driver, oddity):
    """With no packages, no checkout and no pauses."""
    variables = {"LD_LIBRARY_PATH": str(driver), "FAKE": oddity}
    command = [sys.executable, "-I", "-S", "-"]
    return json.loads(subprocess.check_output(command, input=bundle(HURRIED), text=True, env=variables))


def statuses(card):
    return {name: check["status"] for name, check in card["checks"].items()}


def test_the_bundle_judges_each_card_by_itself(driver):
    state = state_after_40_probes(driver, "stranger")
    first, second = state["cards"]
    assert (state["status"], first["uuid"], second["uuid"]) == ("alarm", FIRST, SECOND)
    assert "alarm" not in statuses(first).values()
    assert statuses(second) == {
        "time": "alarm",
        "memory": "alarm",
        "mps": "ok",
        "throttling": "ok",
        "card": "not_asked",
    }
    assert second["checks"]["memory"]["details"]["foreign_mib"] == 10240


@pytest.mark.parametrize(
    ("oddity", "reason"),
    [("full", "OUT_OF_MEMORY"), ("full", "too full for"), ("exclusive", "left to the job")],
)
def test_a_card_that_cannot_be_probed_gets_no_all_clear(driver, oddity, reason):
    state = state_after_40_probes(driver, oddity)
    assert state["status"] == "unknown"
    assert reason in state["cards"][0]["checks"]["time"]["message"]


@pytest.mark.skipif(ctypes.util.find_library("cuda"), reason="written for a machine with no driver")
def test_with_no_driver_it_says_so():
    status, output = run("--seconds", "1")
    assert status == 3
    assert "There is no GPU to watch. NVIDIA's driver (libcuda.so.1) is not installed" in output


def test_with_no_card_it_says_so_in_json(driver):
    status, output = run("--json", LD_LIBRARY_PATH=str(driver), FAKE="no_card")
    assert (status, json.loads(output)["event"]) == (3, "error")
    assert "CUDA_ERROR_NO_DEVICE" in json.loads(output)["message"]


@pytest.mark.slow
def test_too_short_a_watch_is_no_all_clear(driver):
    status, output = run("--seconds", "1", "--class", "h100 sxm", LD_LIBRARY_PATH=str(driver))
    assert status == 3
    assert "Cannot tell: it takes 15 probes" in output
    assert "but no all-clear" in output


@pytest.mark.slow
def test_over_ssh_the_host_needs_no_package(driver, sshd, tmp_path):
    python = shlex.join(["env", f"LD_LIBRARY_PATH={driver}", "FAKE=mps", sys.executable, "-I", "-S"])
    arguments = ["--seconds", "1", "--python", python, "--uuid", FIRST, *sshd]
    status, output = run(*arguments, "--json", f"--ssh-option=IdentityFile={tmp_path}/user")
    events = [json.loads(line) for line in output.splitlines()]
    assert status == 1
    assert {(event["check"], event["uuid"]) for event in events if event["event"] == "alarm"} == {
        ("mps", FIRST),
        ("mps", SECOND),
        ("card", SECOND),
    }
    assert events[-1]["status"] == "alarm"
    status, output = run(*arguments, f"--ssh-option=IdentityFile={tmp_path}/host")
    assert status == 3
    assert "Permission denied" in output


@pytest.mark.parametrize(
    ("lines", "ending", "status", "words"),
    [
        (["a banner", {"event": "state", "at": 30, "status": "ok", "cards": []}], 0, 0, "No alarm in 30 s."),
        ([{"event": "state", "at": 30, "status": "ok", "cards": []}, "Killed"], 9, 3, "stopped. Killed"),
        (["sh: python3: not found"], 127, 3, "not found (Name the host's Python with --python.)"),
        ([{"event": "state", "at": "soon"}, [], {"event": 1}], 0, 3, "before its first probe"),
        ([{"event": "alarm", "at": 1, "uuid": "a", "message": "\x1b[2J[red]"}], 1, 1, "on a: [2J[red]"),
    ],
)
def test_what_a_host_prints_is_only_text(tmp_path, lines, ending, status, words):
    (tmp_path / "said").write_text("".join(f"{x if isinstance(x, str) else json.dumps(x)}\n" for x in lines))
    (tmp_path / "ssh").write_text(f"#!/bin/sh\n{shutil.which('cat')} {tmp_path}/said\nexit {ending}\n")
    (tmp_path / "ssh").chmod(0o755)
    got, output = run("--ssh", "user@127.0.0.1", PATH=str(tmp_path))
    assert got == status
    assert words in output
    assert "\x1b[2J" not in output


@pytest.mark.parametrize(("silence_s", "status"), [(10, 0), (30, 3)])
def test_ctrl_c_gives_no_all_clear_once_the_link_has_frozen(monkeypatch, silence_s, status):
    clock = SimpleNamespace(monotonic=lambda: 0)

    def events(*_):
        yield {"event": "state", "at": 30, "status": "ok", "cards": []}
        clock.monotonic = lambda: silence_s
        raise KeyboardInterrupt

    monkeypatch.setattr("gpu_challenge.cli.watch._events", events)
    monkeypatch.setattr("gpu_challenge.cli.watch.time", clock)
    got, output = run()
    assert (got, "said nothing for the last 30 s" in output) == (status, status == 3)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--class=H1000", "No GPU class"),
        ("--class=MI300X", "only on NVIDIA's"),
        ("--ssh=", "needs user@host"),
        ("--python=python3.9", "need --ssh"),
    ],
)
def test_mistakes_are_named(option, words):
    status, output = run(option)
    assert status == 2
    assert words in output


def test_proc_shows_who_has_a_context(tmp_path):
    def process(pid, name, threads, cards):
        for number, thread in enumerate(threads):
            (tmp_path / f"{pid}/task/{number}").mkdir(parents=True)
            (tmp_path / f"{pid}/task/{number}/comm").write_text(thread)
        (tmp_path / f"{pid}/stat").write_text(f"{pid} ({name}) S{' 0' * 16} {len(threads)} 0 0 {1 << 35} 0")
        nodes = ["ctl", "-uvm", *cards]
        (tmp_path / f"{pid}/maps").write_text("".join(f"0-1 rw-s 0 0:5 9   /dev/nvidia{n}\n" for n in nodes))

    process(1, "sh", ["sh"], [])
    process(2, "odd) name", ["python", "cuda-EvtHandlr"], [1, 1, 1, 10])
    process(3, "gpu-watch", ["gpu-watch"], [])
    (tmp_path / "4").mkdir()
    assert sorted(_processes.scan(5, tmp_path)) == [(2, False, True, {1: 3, 10: 1}), (3, True, False, {})]


def test_the_package_is_python_3_8_and_imports_only_the_standard_library():
    for path in Path(gpu_challenge.watch.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in (
                    [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                ):
                    is_own = name.startswith("gpu_challenge.watch")
                    assert is_own or name.split(".")[0] in sys.stdlib_module_names, (path, name)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs CUDA's assembler")
def test_the_kernels_assemble(tmp_path):
    (tmp_path / "watch.ptx").write_text(_kernels.PTX)
    subprocess.run(["ptxas", "-arch", "sm_80", "watch.ptx", "-o", "watch.cubin"], cwd=tmp_path, check=True)
    assert b"census" in (tmp_path / "watch.cubin").read_bytes()
