"""The container runner: under real Podman where that works, and against a recording stand-in for Docker."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest

from restake import wire
from restake.agent import containers, firewall
from restake.agent.config import Container, Ssh
from restake.agent.container_runner import ContainerRunner
from restake.wire.agent import Grant
from tests.agent import sandbox

KEY = "ssh-ed25519 AAAA"


def test_a_lease_under_real_podman(tmp_path):
    if missing := [name for name in sandbox.NEEDED if not shutil.which(name, path=sandbox.SEARCHED)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    apart = ["unshare", "--net", "--mount"]
    if subprocess.run([*apart, "true"]).returncode:
        pytest.skip("this user cannot make namespaces")
    story = [*apart, sys.executable, "-m", "tests.agent.container_story", tmp_path]
    status = subprocess.run(story, cwd=Path(__file__).parents[2], timeout=600).returncode
    if status == 77:
        pytest.skip("Podman cannot run a container here")
    assert status == 0
    seen = json.loads((tmp_path / "seen.json").read_text())

    assert seen.pop("reached with no firewall") == [
        *sandbox.HOST,
        *sandbox.AROUND,
        "the Internet",
        "a neighbour",
    ]
    assert 500_000_000 - int(*seen.pop("memory")) in range(65536)  # The kernel rounds to a page.
    assert int(*seen.pop("shared memory")) * 1024 - 250_000_000 in range(65536)
    disk_cap = seen.pop("disk cap")
    assert disk_cap == "accepted" or "xfs" in disk_cap.lower() or "quota" in disk_cap.lower()
    assert seen == {
        "ports": [40000, 40001],
        "from outside": "SSH-",
        "reached": ["the Internet"],
        "gpus": ["/dev/nvidia0 GPU-0"],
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


STAND_IN = """#!/bin/sh
here=$(dirname "$0")
printf '%s\\n' "$*" >> "$here/calls"
cat "$DOCKER_CONFIG/config.json" > "$here/logins"
case "$1 $2" in
    "ps -aq") ;;
    "ps "*) cat "$here/names" ;;
    "create "*) echo "${2#--name=}" >> "$here/names" ;;
    "pull "*) cp "$here/registry" "$here/image" ;;
    "image inspect") cat "$here/image" ;;
    "container inspect")
        image=$(grep -o -- '--label=[^ ]*' "$here/calls" | cut -d= -f3)
        echo '{"Labels": {"restake.pulled": "'$image'"}}' ;;
    "exec -i") [ "$4" = nft ] && cat > "$here/rules" || cat "$here/host_key" ;;
    "port "*) echo 127.0.0.1:32768 ;;
esac
"""


@pytest.fixture
def docker(tmp_path, monkeypatch):
    addresses = json.dumps([{"addr_info": [{"local": "203.0.113.9", "prefixlen": 28}]}])
    files = {
        "docker": STAND_IN,
        "ip": f"#!/bin/sh\necho '{addresses}'",
        "names": "",
        "registry": "{}",
        "host_key": KEY,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path


def rent_and_leave(image):
    async def run():
        claims = wire.Claims(cpus=64, ram_gb=512, disk_gb=4000)
        runner = ContainerRunner(Container(engine="docker"), Ssh(), claims, 8, "tag")
        try:
            return await runner.open(Grant(7, ["GPU-a", "GPU-b"], KEY, image, 60))
        finally:
            await runner.close(7)

    return asyncio.run(run())


def changes(docker):
    calls = (docker / "calls").read_text().splitlines()
    return [call for call in calls if not call.startswith(("ps", "port", "image", "container"))]


def test_docker_is_told_exactly_this(docker):
    assert rent_and_leave("pytorch/pytorch:2") == wire.Access("127.0.0.1", 32768, "root", KEY)
    image = "docker.io/pytorch/pytorch:2"
    always = (
        "--pull=never --user=0:0 --entrypoint=sleep --cap-drop=ALL --security-opt=no-new-privileges "
        "--no-healthcheck --log-driver=none"
    )
    assert changes(docker) == [
        f"create --name=restake-tag-7-gate {always} --hostname=lease --network=bridge "
        "--publish=127.0.0.1::22 --dns=1.1.1.1 --dns=9.9.9.9 --cap-add=NET_ADMIN --read-only --memory=128m "
        f"--pids-limit=32 --env=NVIDIA_VISIBLE_DEVICES=void --label=restake.pulled={image} "
        "localhost/restake-lease 2147483647",
        "start restake-tag-7-gate",
        "exec -i restake-tag-7-gate nft -f -",
        f"pull --quiet {image}",
        f"create --name=restake-tag-7 {always} --network=container:restake-tag-7-gate --ipc=private --init "
        '--gpus="device=GPU-a,GPU-b" --env=NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b '
        + "".join(f"--cap-add={name} " for name in containers.CAPABILITIES)
        + "--cpus=16.00 --pids-limit=16384 --memory=128000000000 --memory-swap=128000000000 "
        f"--shm-size=64000000000 --storage-opt=size=1000000000000 {image} 2147483647",
        "start restake-tag-7",
        f"exec -i --env=RESTAKE_SSH_KEY={KEY} restake-tag-7 sh -s",
        "rm --force --volumes restake-tag-7",
        f"rmi {image}",
        "rm --force --volumes restake-tag-7-gate",
    ]
    assert "203.0.113.0/28" in (docker / "rules").read_text()
    assert json.loads((docker / "logins").read_text()) == {"auths": {}}


def test_an_image_that_the_provider_had_is_fetched_again_and_kept(docker):
    (docker / "image").write_text("{}")
    rent_and_leave("miner")
    assert [call for call in changes(docker) if call.startswith(("pull", "rmi"))] == [
        "pull --quiet docker.io/library/miner"
    ]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("registry", '{"Volumes": {"/data": {}}}', "outside the disk cap"),
        ("host_key", "ssh-ed25519 AAAA -oProxyCommand=id", "did not give an SSH host key"),
    ],
)
def test_an_unfit_image_is_refused_and_removed(docker, file, text, cause):
    (docker / file).write_text(text)
    with pytest.raises(OSError, match=cause):
        rent_and_leave("ubuntu")
    assert changes(docker)[-2:] == ["rmi docker.io/library/ubuntu", "rm --force --volumes restake-tag-7-gate"]


@pytest.mark.parametrize(
    "image",
    ["localhost/miner", "localhost:1234/x", "10.0.0.5/x", "oci-archive:/root/x.tar", "docker.io.example/x"],
)
def test_an_image_from_anywhere_else_is_never_asked_for(docker, image):
    with pytest.raises(OSError, match=r"only from docker\.io, ghcr\.io"):
        rent_and_leave(image)
    assert changes(docker) == []


def test_a_name_that_podman_would_read_as_a_file_goes_to_the_registry():
    assert containers.full_name("oci-archive:x", ["docker.io"]) == "docker.io/library/oci-archive:x"


def test_the_rules_name_every_address_that_is_not_the_internets():
    listed = firewall.rules([], 60).partition("ip daddr {")[2].partition("}")[0]
    blocked = [ip_network(text.strip()) for text in listed.split(",")]

    def is_blocked(address):
        return any(ip_address(address) in network for network in blocked)

    private = ("10.1.2.3", "172.31.0.1", "192.168.1.1", "100.100.1.1", "169.254.1.1", "255.255.255.255")
    assert all(map(is_blocked, private))
    assert not any(map(is_blocked, ("172.32.0.1", "100.128.0.1", "198.51.100.7")))
