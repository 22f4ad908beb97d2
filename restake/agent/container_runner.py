"""A runner that gives each lease a container, under Docker or Podman. The engine holds all of its state."""

import asyncio
import json
import socket
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from restake import wire
from restake.agent import containers, firewall, programs
from restake.agent.config import Container, Ssh
from restake.wire.agent import Grant

_QUICK_S, _SLOW_S = 120, 840
_START_SSHD = Path(__file__).with_name("start_sshd.sh")
_TO_EVERY_TERMINAL = r'for each in /dev/pts/[0-9]*; do printf "\r\n%s\r\n" "$1" >"$each" & done; sleep 1'
_TRIAL = 0  # No lease has this number.


class ContainerRunner:
    """`claims` is what all of the machine's `gpus` share, and `tag` is in each of its containers' names."""

    def __init__(self, settings: Container, ssh: Ssh, claims: wire.Claims, gpus: int, tag: str) -> None:
        self._settings = settings
        self._ssh = ssh
        self._claims = claims
        self._gpus = gpus
        self._tag = tag
        self._choosing_port = asyncio.Lock()

    async def rehearse(self, uuids: Sequence[str]) -> None:
        """Open and close a lease that nobody can enter, so that a fault shows before a buyer meets it."""
        try:
            await self.close(_TRIAL)
            await self.open(Grant(_TRIAL, list(uuids), "", None, _SLOW_S))
            await self.set_end(_TRIAL, 0)
        finally:
            await self.close(_TRIAL)

    async def open(self, grant: Grant) -> wire.Access:
        box, gate = self._names(grant.lease_id)
        states = await self._states()
        image = self._settings.image
        if grant.image not in (None, image):
            image = containers.full_name(grant.image or "", self._settings.registries)
        if states.get(gate) != "running":
            if states.get(box) == "running":  # It would be left in a network that is gone.
                await self._change("kill", box)
                states[box] = "exited"
            await self._start_gate(gate, image, exists=gate in states)
        blocked = [*await firewall.host_networks(), *await self._own_addresses(), *self._settings.blocked]
        await self._apply(gate, firewall.rules(blocked, grant.ends_in_s))
        if box not in states:
            await self._fetch(image)
            share = containers.share_of(self._claims, len(grant.uuids), self._gpus)
            await self._change(
                *containers.lease_arguments(self._settings, box, gate, image, grant.uuids, share)
            )
        if states.get(box) != "running":
            await self._change("start", box)
        return await self._start_sshd(box, gate, grant.ssh_key)

    async def set_end(self, lease_id: int, left_s: int) -> None:
        await self._apply(self._names(lease_id)[1], firewall.new_end(left_s))

    async def warn(self, lease_id: int, message: str) -> None:
        await self._engine("exec", self._names(lease_id)[0], "sh", "-c", _TO_EVERY_TERMINAL, "sh", message)

    async def close(self, lease_id: int) -> None:
        (box, gate), states = self._names(lease_id), await self._states()
        at_once = ["--time=0"] if self._settings.engine == "podman" else []
        if box in states:
            await self._change("rm", "--force", "--volumes", *at_once, box)
        if gate in states:
            if pulled := (await self._inspect("container", gate))["Labels"][containers.PULLED_LABEL]:
                with suppress(programs.ProgramError):  # It never arrived, or another lease has it too.
                    await self._engine("rmi", pulled)
            await self._change("rm", "--force", "--volumes", *at_once, gate)

    def _names(self, lease_id: int) -> tuple[str, str]:
        return f"restake-{self._tag}-{lease_id}", f"restake-{self._tag}-{lease_id}-gate"

    async def _states(self) -> dict[str, str]:
        listing = ("ps", f"--filter=name=restake-{self._tag}-", "--format={{.Names}}")
        every, running = await self._engine(*listing, "--all"), await self._engine(*listing)
        return dict.fromkeys(every.split(), "exited") | dict.fromkeys(running.split(), "running")

    async def _start_gate(self, gate: str, image: str, *, exists: bool) -> None:
        pulled = "" if await self._is_providers_own(image) else image
        async with self._choosing_port:
            if not exists:
                publish = f"0.0.0.0:{_free_port(*self._ssh.ports)}" if self._ssh.address else "127.0.0.1:"
                await self._change(*containers.gate_arguments(self._settings, gate, publish, pulled))
            await self._change("start", gate)

    async def _apply(self, gate: str, rules: str) -> None:
        await self._engine("exec", "-i", gate, "nft", "-f", "-", given=rules)

    async def _is_providers_own(self, image: str) -> bool:
        """An image that was here before any buyer asked for it stays when the lease ends."""
        if image == self._settings.image:
            return True
        try:
            await self._inspect("image", image)
        except programs.ProgramError:
            return False
        return not await self._engine("ps", "-aq", f"--filter=label={containers.PULLED_LABEL}={image}")

    async def _own_addresses(self) -> list[str]:
        """Behind NAT, the public address is on no interface, and still leads back to the host."""
        with suppress(OSError):
            if self._ssh.address:
                found = await asyncio.get_running_loop().getaddrinfo(
                    self._ssh.address, 0, family=socket.AF_INET
                )
                return [str(address[0]) for *_, address in found]
        return []

    async def _fetch(self, image: str) -> None:
        """Even one that is here already, since only a registry can say that anyone may have it."""
        if image != self._settings.image:
            await self._engine("pull", "--quiet", image, timeout_s=_SLOW_S)
        if self._settings.engine == "docker" and (await self._inspect("image", image)).get("Volumes"):
            raise OSError("the image declares a volume, which Docker would put outside the disk cap")

    async def _start_sshd(self, box: str, gate: str, ssh_key: str) -> wire.Access:
        printed = await self._engine(
            *("exec", "-i", f"--env=RESTAKE_SSH_KEY={ssh_key}", box, "sh", "-s"),
            given=_START_SSHD.read_text(encoding="utf-8"),
            timeout_s=_SLOW_S,
        )
        port = (await self._engine("port", gate, "22/tcp")).rpartition(":")[2]
        door = {"host": "127.0.0.1", "port": port, "user": "root", "host_key": printed.rpartition("\n")[2]}
        try:
            return msgspec.convert(door, wire.Access, strict=False)
        except msgspec.ValidationError:
            raise OSError("the image did not give an SSH host key") from None

    async def _inspect(self, kind: str, name: str) -> Any:
        return json.loads(await self._engine(kind, "inspect", "--format={{json .Config}}", name))

    async def _change(self, *arguments: str) -> None:
        """Never interrupted, or the engine might finish making a container after we looked for it."""
        change = asyncio.create_task(self._engine(*arguments))
        try:
            await asyncio.shield(change)
        finally:
            await asyncio.gather(change, return_exceptions=True)

    async def _engine(self, *arguments: str, given: str = "", timeout_s: float = _QUICK_S) -> str:
        """With empty settings, so that a buyer gets neither the provider's logins nor its proxies."""
        with tempfile.TemporaryDirectory(prefix="restake-") as folder:
            empty = Path(folder, "config.json")
            empty.write_text('{"auths": {}}')
            return await programs.run(
                [self._settings.engine or "docker", *arguments],
                given=given,
                timeout_s=timeout_s,
                variables={"DOCKER_CONFIG": folder, "REGISTRY_AUTH_FILE": str(empty)},
            )


def _free_port(first: int, last: int) -> int:
    for port in range(first, last + 1):
        with suppress(OSError), socket.create_server(("0.0.0.0", port)):
            return port
    raise OSError(f"every port from {first} to {last} is taken")
