"""The dev runner keeps a lease's data while agents come and go, and leaves nothing at the close."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import asyncssh
import pytest

from restake.agent.runners.dev import DevRunner
from restake.wire.agent import Grant
from tests.live import eventually
from tests.renting.hosts import needs_sshd

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")

KEY = asyncssh.generate_private_key("ssh-ed25519")
# Each prints its pid: a background job, one in its own session, and an orphan with no environment either.
JOBS = "".join(
    f"({how} sleep 300 </dev/null >/dev/null 2>&1 & echo $!);" for how in ("", "setsid", "setsid env -i")
)


def running(pids):
    def runs(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] in "RSD"
        except OSError:
            return False

    return [runs(pid) for pid in pids]


def gone(pids):
    return not any(Path(f"/proc/{pid}/cwd").exists() for pid in pids)


async def run(runner, lease_id, command):
    access = await runner.open(Grant(lease_id, ["cpu"], KEY.export_public_key().decode(), None, 60))
    pinned = ([asyncssh.import_public_key(access.host_key)], [], [])
    async with asyncssh.connect(
        access.host, access.port, client_keys=[KEY], known_hosts=pinned, config=None, agent_path=None
    ) as connection:
        return await connection.run(command)


@pytest.mark.slow
@needs_sshd
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_lease_outlives_its_agents_process(users, tmp_path, how):
    provider, buyer, folder = users.provider(), users.user("100"), tmp_path / "agent"
    folder.mkdir()
    (folder / "agent.token").write_text(provider.token)
    (folder / "agent.toml").write_text(
        f'url = "{users.url}"\ntoken_file = "agent.token"\nname = "rig"\n[claims]\nregion = "kept-{how}"\n'
    )

    def start():
        command = [sys.executable, "-m", "restake_api", "agent", "--dev", "--config", "agent.toml"]
        agent = subprocess.Popen(command, cwd=folder, env=os.environ | {"RESTAKE_HOME": str(folder)})
        users.callback(agent.wait)
        users.callback(agent.terminate)
        return agent

    def said(command):
        return lease.run(command, check=False, capture_output=True, text=True).stdout

    agent = start()
    machine = users.machine(provider)
    provider.offers.publish(machine.id, "3.6")
    lease = buyer.rent("cpu", hours=1, max_price="5", region=f"kept-{how}")
    pinned = lease.refresh().access.host_key
    home, *jobs = said(f"echo kept > ~/work; pwd; {JOBS}").split()
    assert said("ls -A ..; env | grep -c -e " + provider.token[-12:]).split() == ["buyer", "0"]

    agent.send_signal(how)
    agent.wait()
    eventually(lambda: not provider.machines.get(machine.id).online)
    start()
    assert eventually(lambda: said("cat ~/work")) == "kept\n"
    assert (lease.refresh().access.host_key, running(jobs)) == (pinned, [True] * 3)

    lease.close()
    eventually(lambda: lease.refresh().state == "settled")
    assert gone(jobs)
    assert list(Path(home).parents[2].iterdir()) == []


def test_a_later_runner_closes_one_lease_and_touches_nothing_else(tmp_path):
    async def start():
        runner = DevRunner(tmp_path / "leases")
        fill = f"mkdir -p shut/in; ln -s {tmp_path} link; chmod 0 shut; {JOBS}"
        return [(await run(runner, lease_id, fill)).stdout.split() for lease_id in (1, 10)]

    first, tenth = asyncio.run(start())
    later = DevRunner(tmp_path / "leases")
    # The provider's own, though it is looking at the lease's files.
    with subprocess.Popen(["sleep", "300"], cwd=tmp_path / "leases/1/home/buyer") as bystander:
        try:
            assert running(first) == [True] * 3
            asyncio.run(later.close(1))
            asyncio.run(later.close(1))
            assert gone(first)
            assert running([*tenth, bystander.pid]) == [True] * 4
            assert [path.name for path in (tmp_path / "leases").iterdir()] == ["10"]
        finally:
            bystander.kill()
            asyncio.run(later.close(10))


def test_with_no_folder_a_lease_ends_with_its_runner():
    home, *jobs = asyncio.run(run(DevRunner(), 1, f"pwd; {JOBS}")).stdout.split()
    assert (len(jobs), gone(jobs), Path(home).parents[1].exists()) == (3, True, False)


@pytest.mark.parametrize(("command", "status"), [("exit 0", 0), ("exit 7", 7), ("kill 0", 143)])
def test_a_commands_status_reaches_the_buyer(command, status):
    assert asyncio.run(run(DevRunner(), 1, command)).exit_status == status


@pytest.mark.anyio
async def test_a_start_that_failed_is_tried_afresh(tmp_path):
    runner = DevRunner(tmp_path)
    (tmp_path / "1").touch()
    with pytest.raises(NotADirectoryError):
        await run(runner, 1, "true")
    (tmp_path / "1").unlink()
    assert (await run(runner, 1, "echo in")).stdout == "in\n"
    await runner.close(1)
