"""Choosing the cards to sell, and checking them."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import typer

from gpu_challenge import Challenge, Device, Prover, find_class, judge
from restake.primitives.errors import ConflictError, InvalidError

_PIN = "CUDA_VISIBLE_DEVICES"
_POST_TASKS = ("windowpost", "winningpost")


def post_cards(devices: Sequence[Device], processes: Path = Path("/proc")) -> set[str]:
    """The cards that a PoSt prover running on this host can see."""
    uuids = [device.uuid for device in devices if device.torch_device != "cpu"]
    return {uuid for pin in _pins_of_provers(processes) for uuid in uuids if _lets_through(pin, uuid)}


def _pins_of_provers(processes: Path) -> Iterator[str | None]:
    for process in processes.glob("[0-9]*"):
        words, variables = _read(process / "cmdline"), _read(process / "environ")
        program = Path(words[0]).name if words else ""
        proves = any(
            word.lstrip("-").lower()
            in (task, f"{task}=true", f"lotus_worker_{task}=true", f"lotus_worker_{task}=1")
            for task in _POST_TASKS
            for word in words + variables
        )
        if "run" in words and (program in ("lotus-miner", "curio") or (program == "lotus-worker" and proves)):
            yield next((v.partition("=")[2] for v in variables if v.startswith(f"{_PIN}=")), None)


def _read(path: Path) -> list[str]:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).split("\0")
    return []


def _lets_through(pin: str | None, uuid: str) -> bool:
    """An index may mean another card in another process, so only a pin by UUID rules a card out."""
    if pin is None:
        return True
    return any(
        entry.strip().isdigit() or uuid.startswith(entry.strip() or "none") for entry in pin.split(",")
    )


def choose(
    devices: Sequence[Device], proving: Collection[str], given: Sequence[str], *, ask: bool
) -> list[Device]:
    by_uuid = {device.uuid: device for device in devices}
    for device in devices:
        note = "serves PoSt" if device.uuid in proving else "" if device.gpu_class else "of no known class"
        typer.echo(f"  {device.uuid}  {device.name}  {note}".rstrip(), err=True)
    free = [device.uuid for device in devices if device.uuid not in proving and device.gpu_class]
    if proving:
        keep = min(proving) if not free else ",".join(sorted(proving))
        typer.echo(
            "Cards that serve PoSt are left out. To keep PoSt off the others, restart lotus-miner, and each "
            f"lotus-worker that has --windowpost or --winningpost, with:\n\n  {_PIN}={keep}\n",
            err=True,
        )
    if not given and ask:
        given = [typer.prompt("Cards to sell, by UUID", default=",".join(free), err=True)]
    uuids = list(dict.fromkeys(",".join(given).replace(",", " ").split())) or free
    if not uuids:
        raise ConflictError("no_cards", "No card is free to sell. Pin PoSt to one, or name a card to share.")
    for uuid in uuids:
        if uuid not in by_uuid:
            raise InvalidError("no_such_device", f"This machine has no card {uuid[:80]!r}.")
        if by_uuid[uuid].gpu_class is None:
            raise InvalidError(
                "unknown_gpu_class",
                f"{uuid} is of no known class. If the market takes a class from `restake gpu calibrate`, "
                "add this machine with `restake machine token`, and name the file in its class_files.",
            )
    return [by_uuid[uuid] for uuid in uuids]


def check(device: Device) -> str:
    """The market's own proof, run here, so that no stake is locked behind a card that would fail it."""
    challenge = Challenge(find_class(device.gpu_class or ""))
    with closing(Prover(device.torch_device)) as prover:
        while request := challenge.next_request():
            asked_at = time.perf_counter()
            challenge.record(prover.answer(request.payload), time.perf_counter() - asked_at)
    verdict = judge(challenge.transcript)
    if not verdict.passed:
        raise ConflictError(
            "proof_failed", f"{device.uuid}: {verdict.message} `restake gpu doctor` may say why."
        )
    return verdict.message
