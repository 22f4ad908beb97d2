"""The container runner: under real Podman where that works, and against a recording stand-in for Docker."""

import asyncio
import json
import shutil
import subprocess
import sys
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest

from restake import wire
from restake.agent.config import Container, Ssh
from restake.agent.runners import arguments, firewall, toolkit
from restake.agent.runners.container import ContainerRunner
from restake.wire.agent import Grant
from tests.agent import sandbox
from tests.agent.fake_engine import KEY, FakeEngine


def seen_in(story, tmp_path):
    if missing := [name for name in sandbox.NEEDED if not shutil.which(name, path=sandbox.SEARCHED)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    apart = ["unshare", "--net", "--mount"]
    if subprocess.run([*apart, "true"]).returncode:
        pytest.skip("this user cannot make namespaces")
    command = [*apart, sys.executable, "-m", f"tests.agent.{story}", tmp_path]
    status = subprocess.run(command, cwd=Path(__file__).parents[3], timeout=600).returncode
    if status == 77:
        pytest.skip("Podman cannot run a container here")
    assert status == 0
    return json.loads((tmp_path / "seen.json").read_text())


@pytest.mark.slow
def test_nothing_is_free_under_real_podman(tmp_path):
    assert seen_in("unpaid_story", tmp_path) == {
        "a private image with no login": "image",
        "its variables": True,
        "after SIGTERM": "told",
        "before billing": {"reached": [], "from outside": ""},
        "once billing": {"reached": ["the Internet"], "from outside": "SSH-"},
        "an image with no sshd": ["/.restake/lib/sshd", "copied"],
        "paused": {"works": False, "answers": False},
        "resumed": {"works": True, "answers": True, "sees its GPU": True},
        "its host key put back": [True, True],
        "opened while paused": [True, True],
        "a job in place of sshd": ["image", "SSH did not answer within N s of the image's start", False],
        "a job that prints its result": ["image", False],
        "an image that cannot start": "image",
        "a host that cannot start it": "host",
        "too large": ["policy", []],
        "left": "",
    }


@pytest.mark.slow
def test_a_job_is_reclaimed_and_resumed_under_real_podman(tmp_path):
    assert seen_in("job_story", tmp_path) == {
        "ending": ["succeeded", 0, 2],
        "printed": ["attempt 1 in /root/job, with a b and ***", "attempt 2 in /root/job, with a b and ***"],
        "out": "sent, installed, saved on notice",
        "from a private image": ["succeeded", "private\n"],
        "faults": [],
        "left": "",
    }


@pytest.mark.slow
def test_a_lease_under_real_podman(tmp_path):
    seen = seen_in("container_story", tmp_path)
    assert seen.pop("reached with no firewall") == [
        *sandbox.HOST,
        *sandbox.AROUND,
        "the Internet",
        "a neighbour",
    ]
    assert 500_000_000 - int(*seen.pop("memory")) in range(65536)  # The kernel rounds to a page.
    assert int(*seen.pop("shared memory")) * 1024 - 250_000_000 in range(65536)
    checks = seen.pop("checks")
    outcome, cause = checks.pop("disk cap")
    assert outcome == "passed" or "xfs" in cause.lower() or "quota" in cause.lower()
    assert [outcome for outcome, _ in checks.values()] == ["passed"] * 4 + ["skipped"], checks
    assert seen == {
        "ports": [40000, 40001],
        "from outside": "SSH-",
        "reached": ["the Internet"],
        "gpus": ["/dev/nvidia0 /dev/nvidiactl GPU-0"],
        "variable": ["enabled"],
        "the runtime's variables": ["NVIDIA_MOFED=", "NVIDIA_VISIBLE_DEVICES=void"],
        "sees its GPU, whatever the buyer does": True,
        "undisturbed": True,
        "a lost GPU under 1.19.1": [[False, True], True, True, ["/root/work:kept", "/tmp/work:kept"]],
        "a lost GPU under 1.19.0": [[False, True], True, True, ["/root/work:kept"]],
        "path": ["/opt/own/bin:/usr/sbin:/usr/bin:/bin"] * 2,
        "cpu": ["50000"],
        "privileges": ["00000000200404fb", "1", "2"],
        "changes": ["none else"],
        "mounts": [],
        "same after a restart": True,
        "same after a crash": True,
        "after a crash": ["kept", "the Internet"],
        "with its time up": ["", []],
        "extended for a year": ["kept", "the Internet"],
        "terminal": ["It's ending; $(id)", 255],
        "neighbour": ["nothing"],
        "next buyer": [["nothing"], False],
        "left": "",
    }


@pytest.fixture
def docker(tmp_path, monkeypatch):
    return FakeEngine(tmp_path, monkeypatch)


def rent_and_leave(image):
    async def run():
        claims = wire.Claims(cpus=64, ram_gb=512, disk_gb=4000)
        runner = ContainerRunner(Container(engine="docker"), Ssh(), claims, 8, "tag")
        try:
            return await runner.open(Grant(7, ["GPU-a", "GPU-b"], KEY, image, 60))
        finally:
            await runner.close(7)

    return asyncio.run(run())


def test_docker_is_told_exactly_this(docker):
    variables = ["PATH=/bin", "NVIDIA_VISIBLE_DEVICES=all", "DOCKER_RESOURCE_GPU=all", "LD_PRELOAD=x", "HOME"]
    docker.write(registry=json.dumps({"Env": variables}))
    access = rent_and_leave("pytorch/pytorch:2")
    assert (access.host, access.port, access.user) == ("127.0.0.1", docker.sshd.port, "root")
    image = "docker.io/pytorch/pytorch:2"
    always = (
        "--pull=never --user=0:0 --entrypoint=sleep --cap-drop=ALL --security-opt=no-new-privileges "
        "--no-healthcheck --log-driver=none"
    )
    assert docker.changes() == [
        f"create --name=restake-tag-7-gate {always} --hostname=lease --network=bridge "
        "--publish=127.0.0.1::22 --dns=1.1.1.1 --dns=9.9.9.9 --cap-add=NET_ADMIN --read-only --memory=128m "
        f"--pids-limit=32 --env=NVIDIA_VISIBLE_DEVICES=void --label=restake.pulled={image} "
        "--label-file=/dev/stdin localhost/restake-lease 2147483647",
        "start restake-tag-7-gate",
        "exec -i restake-tag-7-gate nft -f -",
        f"pull --quiet {image}",
        f"create --name=restake-tag-7 {always} --network=container:restake-tag-7-gate --ipc=private --init "
        "--device=nvidia.com/gpu=GPU-a --device=nvidia.com/gpu=GPU-b "
        "--env=DOCKER_RESOURCE_GPU= --env=LD_PRELOAD= --env=HOME= --env=NVIDIA_VISIBLE_DEVICES=void "
        + "".join(f"--cap-add={name} " for name in arguments.CAPABILITIES)
        + "--cpus=16.00 --pids-limit=16384 --memory=128000000000 --memory-swap=128000000000 "
        "--shm-size=64000000000 --storage-opt=size=1000000000000 sha256:pulled 2147483647",
        "exec -i restake-tag-7-gate sh -s",
        "start restake-tag-7",
        "exec -i --env=PATH=/bin --env=NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b --env=DOCKER_RESOURCE_GPU=all "
        f"--env=LD_PRELOAD=x --env=HOME= --env=RESTAKE_SSH_KEY={KEY} restake-tag-7 sh -s",
        "rm --force --volumes restake-tag-7",
        f"rmi {image}",
        "rm --force --volumes restake-tag-7-gate",
    ]
    assert "203.0.113.0/28" in docker.read("rules")
    assert json.loads(docker.read("logins")) == {"auths": {}}


def test_an_image_that_the_provider_had_is_fetched_again_and_kept(docker):
    docker.write(pulled="{}")
    rent_and_leave("miner")
    assert [call for call in docker.changes() if call.startswith(("pull", "rmi"))] == [
        "pull --quiet docker.io/library/miner"
    ]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("registry", '{"Volumes": {"/data": {}}}', "outside the disk cap"),
        ("size", str(61 * 10**9), "limit of 60 GB"),
    ],
)
def test_an_unfit_image_is_refused_and_removed(docker, file, text, cause):
    docker.write(**{file: text})
    with pytest.raises(OSError, match=cause):
        rent_and_leave("ubuntu")
    assert docker.changes()[-2:] == [
        "rmi docker.io/library/ubuntu",
        "rm --force --volumes restake-tag-7-gate",
    ]


@pytest.mark.parametrize(
    "image",
    ["localhost/miner", "localhost:1234/x", "10.0.0.5/x", "oci-archive:/root/x.tar", "docker.io.example/x"],
)
def test_an_image_from_anywhere_else_is_never_asked_for(docker, image):
    with pytest.raises(OSError, match=r"only from docker\.io, ghcr\.io"):
        rent_and_leave(image)
    assert docker.changes() == []


@pytest.mark.parametrize("version", ["1.9.0", "1.17.8", "1.19.0", "1.19.1-rc.1", "unknown"])
def test_a_toolkit_with_a_known_escape_runs_the_default_image_alone(docker, version):
    docker.install_toolkit(version)
    with pytest.raises(OSError, match="only its default image"):
        rent_and_leave("ubuntu")
    assert docker.changes() == []
    assert rent_and_leave(None).port == docker.sshd.port


def test_each_escape_is_named_until_its_fix():
    assert toolkit.danger("1.17.4").endswith("(CVE-2025-23266, CVE-2026-24260)")
    assert [toolkit.danger(version) for version in ("1.19.1", "1.20.0-rc.1", "2.0.0")] == [None] * 3


def test_a_lease_with_no_gpu_has_none_to_lose(docker):
    runner = ContainerRunner(Container(engine="docker"), Ssh(), wire.Claims(), 1, "tag")
    assert asyncio.run(runner.sees_gpus(Grant(7, ["cpu"], KEY, None, 60)))
    assert docker.read("calls") == ""


def test_a_name_that_podman_would_read_as_a_file_goes_to_the_registry():
    assert arguments.full_name("oci-archive:x", ["docker.io"]) == "docker.io/library/oci-archive:x"


def test_the_rules_name_every_address_that_is_not_the_internets():
    listed = firewall.rules([], 60, billing=True).partition("ip daddr {")[2].partition("}")[0]
    blocked = [ip_network(text.strip()) for text in listed.split(",")]

    def is_blocked(address):
        return any(ip_address(address) in network for network in blocked)

    private = ("10.1.2.3", "172.31.0.1", "192.168.1.1", "100.100.1.1", "169.254.1.1", "255.255.255.255")
    assert all(map(is_blocked, private))
    assert not any(map(is_blocked, ("172.32.0.1", "100.128.0.1", "198.51.100.7")))
