"""The buyer's own proof and watcher in real leases. The driver's libraries are stood in for."""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from gpu_challenge import Prover, find_class
from gpu_challenge.verifier.challenge import Challenge
from restake import wire
from restake.agent.runners.dev import DevRunner
from restake.client import (
    Client,
    ConflictError,
    InvalidError,
    UnauthenticatedError,
    UnavailableError,
    _own_proof,
)
from restake.client._handover import Wishes
from restake.client.support.leases import silence_of
from restake.client.support.watcher import expected_in, start_watcher
from restake.client.support.watching import Watch
from tests.gpu_challenge.watch.stand_in import FIRST, SECOND, build_driver
from tests.live import Users, eventually
from tests.refusals import refused
from tests.renting.hosts import Host

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("ssh") or sys.platform != "linux", reason="needs OpenSSH and Linux"),
]

# The watcher's time runs fifty times as fast.
HURRIED = (
    "import sys, time; nap, now = time.sleep, time.monotonic; "
    "time.sleep, time.monotonic = lambda s: nap(s / 50), lambda: 50 * now(); exec(sys.stdin.read())"
)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module")
def shared_host(market):
    with Users(market.url) as users:
        yield Host(users, DevRunner(), provers={uuid: Prover("cpu") for uuid in (FIRST, SECOND)})


@pytest.fixture
def host(shared_host):
    eventually(lambda: shared_host.provider.offers.get(shared_host.offer.id).free_gpus == 2)
    return shared_host


@pytest.fixture
def buyer(users):
    buyer = users.user("100")
    yield buyer
    for lease in buyer.leases.list(live=True):
        buyer.leases.close(lease.id)


@pytest.fixture
def image(tmp_path, monkeypatch):
    """Says what `python3` runs in a lease. The dev runner looks first beside this process's Python."""

    def install(script):
        folder = tmp_path / "bin"
        folder.mkdir(exist_ok=True)
        (folder / "python3").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "python3").chmod(0o755)
        fake = type("Sys", (), {"executable": str(folder / "python3"), "platform": sys.platform})
        monkeypatch.setattr("restake.agent.runners.dev.sys", fake)

    return install


def python_with(driver, oddity=""):
    return f"env LD_LIBRARY_PATH={driver} FAKE={oddity} {sys.executable} -I -S -c '{HURRIED}'"


def watchers_in(home):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_text() == "gpu-watch\n" and (process / "cwd").resolve() == home:
                found.append(int(process.name))
    return found


def is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def home_of(rental):
    return Path(rental.run("pwd -P", capture_output=True, text=True).stdout.strip())


def alarms(client):
    return [event.message for event in client.events.list() if event.kind == "lease.alarm"]


def test_the_watcher_outlives_its_connection_and_dies_with_the_lease(host, buyer, driver, image):
    image(f"exec {python_with(driver)}")
    told = []
    with host.rent(buyer, count=2, watch=True, tell=told.append) as rental:
        assert told == [f"A watcher runs in lease {rental.id}."]
        assert rental.lease.watcher.reported_at
        eventually(lambda: rental.refresh().watcher.status == "ok")
        home = home_of(rental)
        [watcher] = watchers_in(home)
        assert (list(home.iterdir()), alarms(buyer)) == ([], [])
    eventually(lambda: not is_running(watcher))


def test_a_stranger_is_told_to_the_terminals_the_events_and_the_commands(host, buyer, driver, laptop):
    laptop.sign_in_as(buyer)
    rented = laptop.json(f"rent --gpu cpu --count 2 --hours 1 --max-price 5 --region {host.region}")
    assert rented["watcher"] is None
    command, screen = [*laptop.json(f"lease ssh {rented['id']}")["arguments"], "-tt"], bytearray()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as terminal:

        def read():
            while more := terminal.stdout.read(4096):
                screen.extend(more)

        reader = threading.Thread(target=read)
        reader.start()
        try:
            terminal.stdin.write(b"echo $((6 * 7))ready\n")
            eventually(lambda: b"42ready" in screen)
            laptop.json(f'lease watch {rented["id"]} --python "{python_with(driver, "stranger")}"')
            eventually(lambda: f"restake: ALARM on {SECOND}".encode() in screen)
        finally:
            terminal.kill()
            reader.join()
    eventually(lambda: any(f"{SECOND}: Others hold 10,240 MiB" in each for each in alarms(buyer)))
    assert f"ALARM on lease {rented['id']}" in laptop(f"lease show {rented['id']}").stderr
    assert buyer.leases.get(rented["id"]).state == "active"


def test_an_alarm_ends_the_lease_if_its_buyer_chose_that(host, buyer, driver, image):
    image(f"exec {python_with(driver, 'mps')}")
    with pytest.raises(ConflictError, match=r"has ended.* MPS is on") as refusal:
        host.rent(buyer, count=2, end_on_alarm=True)
    [lease] = buyer.leases.list()
    assert (refusal.value.code, lease.end_reason) == ("lease_ended", "alarm")
    told = []
    Watch(lambda: lease, told.append).start(lease)
    assert told == [refusal.value.message]
    with refused("bad_choice", InvalidError):
        host.rent(buyer, watch=False, end_on_alarm=True)


def test_a_watcher_that_was_lost_is_started_again_and_one_that_was_replaced_leaves(host, buyer, driver):
    with host.rent(buyer, count=2) as rental:
        home = home_of(rental)
        rental.watch(python=python_with(driver))
        [lost] = watchers_in(home)
        os.kill(lost, 9)
        eventually(lambda: not watchers_in(home))
        rental.watch(python=python_with(driver))
        [replaced] = watchers_in(home)
        assert rental.watch(python=python_with(driver)).watcher.reported_at
        eventually(lambda: replaced not in watchers_in(home))
        assert len(watchers_in(home)) == 1


def test_a_watcher_that_cannot_start_leaves_the_present_one_at_work(host, buyer, driver):
    with host.rent(buyer, count=2) as rental:
        rental.watch(python=python_with(driver))
        working = watchers_in(home_of(rental))
        for python, cause in ("python9", "not found"), (python_with(driver, "no_card"), "NO_DEVICE"):
            with pytest.raises(ConflictError, match=f"keeps its watcher.*{cause}"):
                rental.watch(python=python)
        reported_at = rental.refresh().watcher.reported_at
        eventually(lambda: rental.refresh().watcher.reported_at > reported_at)
        assert watchers_in(home_of(rental)) == working


def test_a_new_watcher_whose_alarm_ends_the_lease_says_so(host, buyer, driver):
    with host.rent(buyer, count=2) as rental, pytest.raises(ConflictError, match=r"has ended.* MPS is on"):
        rental.watch(python=python_with(driver, "mps"), end_on_alarm=True)


def test_a_watcher_that_cannot_report_or_has_no_card_says_so(host, buyer, driver):
    with host.rent(buyer, count=2) as rental:
        key, terms = buyer.leases.create_watcher_key(rental.id), buyer.market().terms
        astray = msgspec.structs.replace(terms, url=f"{terms.url}/nowhere")
        warning = start_watcher(rental.lease, rental._login, astray, key, python_with(driver))
        assert "cannot reach the market" in warning
        assert rental.refresh().watcher.status == "silent"
        with Client(buyer.url, key.token) as holder:
            for act in holder.leases.get, holder.leases.close, holder.leases.create_watcher_key:
                with refused("bad_token", UnauthenticatedError):
                    act(rental.id)
        with pytest.raises(ConflictError, match=r"is not watched: .*NO_DEVICE"):
            rental.watch(python=python_with(driver, "no_card"))
        eventually(lambda: rental.refresh().watcher.status == "stopped")
        assert "no all-clear" in silence_of(rental.lease)


def test_an_image_with_no_python_says_so_and_goes_on(host, buyer, image, laptop):
    image("echo 'sh: 1: python3: not found' >&2; exit 127")
    laptop.sign_in_as(buyer)
    result = laptop(f"rent --gpu cpu --hours 1 --max-price 5 --region {host.region} --check --watch")
    assert (result.exit_code, result.stdout.count("\n"), result.stdout[:4]) == (0, 1, "ssh ")
    assert "goes on without your own proof" in result.stderr
    assert "is not watched: sh: 1: python3: not found." in result.stderr
    assert [(each.state, each.watcher.status) for each in buyer.leases.list()] == [("active", "silent")]


def spoil(monkeypatch, change):
    """Alters the answers to the buyer's own fills, by their number. Returns those that were seen."""
    fills = []

    class Spoilt(Challenge):
        def record(self, reply, elapsed_s):
            elapsed_s = 0.001
            if self.next_request().step == "fill":
                fills.append(reply)
                reply, elapsed_s = change(len(fills), reply)
            super().record(reply, elapsed_s)

    monkeypatch.setattr("gpu_challenge.remote.rounds.Challenge", Spoilt)
    return fills


def late():
    return find_class("cpu").fill_bound_s + 1


def test_a_proof_that_is_late_once_is_tried_again(host, buyer, monkeypatch):
    fills, told = spoil(monkeypatch, lambda number, reply: (reply, late() if number == 1 else 0.001)), []
    with host.rent(buyer, check=True, tell=told.append) as rental:
        assert (len(fills), told[-1]) == (2, "The GPUs passed your own proof.")
        assert rental.refresh().state == "active"


@pytest.mark.parametrize(
    ("change", "tries", "words"),
    [
        (lambda _, reply: (reply, late()), 3, "too slow 3 times"),
        (lambda _, reply: (reply[:-1] + bytes([reply[-1] ^ 1]), 0.001), 1, "committed root"),
    ],
)
def test_a_proof_that_fails_closes_the_lease_by_complaint(host, buyer, monkeypatch, change, tries, words):
    fills = spoil(monkeypatch, change)
    with pytest.raises(ConflictError, match=f"closed by complaint.*{words}") as refusal:
        host.rent(buyer, check=True)
    [lease] = buyer.leases.list()
    assert (refusal.value.code, lease.end_reason, len(fills)) == ("check_failed", "complaint", tries)


def test_a_real_class_gets_both_unasked_with_room_for_others(host, buyer, image, monkeypatch, caplog):
    with host.rent(buyer) as rental:
        lease = msgspec.structs.replace(rental.lease, gpu_class="H100-SXM", held_mib=1024)
        rental.lease = lease
        image(f'CUDA_VISIBLE_DEVICES= exec {sys.executable} "$@"')
        monkeypatch.setattr("restake.client.support.watcher.start_watcher", lambda *_: "It was started.")
        rental._hand_over(Wishes(None, None, False, None))
    assert "The image's torch sees no GPU" in caplog.text
    assert "It was started." in caplog.text

    whole, proved = find_class("H100-SXM"), _own_proof.class_to_prove(lease, [], 0)
    assert whole.shape.stored_bytes - proved.shape.stored_bytes == (1024 + 1536) << 20
    far = Challenge(_own_proof.class_to_prove(lease, [], 30), round_trip_s=30).transcript.terms
    assert far.sweep_bound_s == pytest.approx(3 * proved.sweep_bound_s + 0.5)
    sold = msgspec.structs.replace(lease, gpu_class="RTX-3090", proved=wire.Proved(19, 200, 750))
    assert _own_proof.class_to_prove(sold, [], 0).fill_bound_s == 5.55
    with pytest.raises(_own_proof.CannotProveError, match="its own bounds"):
        _own_proof.class_to_prove(lease, [wire.GpuClassInfo("H100-SXM", 80, estimated=True)], 0)
    expected = expected_in(lease, msgspec.structs.replace(buyer.market().terms, pulse_s=19))
    assert (expected.size(), expected.held_mib, expected.uuids) == ((132, 80), 1024, lease.uuids)
    assert [expected.pulse_gap_s(at) for at in (0, 3600)] == [5.5, 10]


def test_a_watch_outlives_an_outage_that_its_callback_meets(host, buyer, monkeypatch):
    monkeypatch.setattr("restake.client.support.watching.WATCH_S", 0.01)
    lease, looks = host.rent(buyer).lease, []

    def also(_):
        looks.append(1)
        if len(looks) == 2:
            raise UnavailableError("unreachable", "The market does not answer.")

    (watch := Watch(lambda: lease, lambda _: None, also)).start(lease)
    eventually(lambda: len(looks) > 2)
    watch.stop()
