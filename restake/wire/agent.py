"""What the market and an agent say over their WebSocket, in MessagePack."""

from typing import Annotated, dataclass_transform

import msgspec
from msgspec import Meta, Struct

from restake.primitives.errors import ConflictError
from restake.wire.access import Access
from restake.wire.base import MAX_GPUS, Id, Line, Name
from restake.wire.fleet import Claims

# Raise it whenever an older agent could fail a proof or a lease, as with a new version of the challenge.
PROTOCOL = 1


def require_protocol(spoken: int) -> None:
    if spoken != PROTOCOL:
        advice = "Upgrade the agent." if spoken < PROTOCOL else "Install the market's version of the agent."
        raise ConflictError(
            "wrong_protocol", f"This market speaks protocol {PROTOCOL}, not {spoken}. {advice}"
        )


@dataclass_transform(frozen_default=True)
class _Message(Struct, frozen=True, tag=True):
    pass


class DeviceClaim(Struct, frozen=True):
    """`busy` says that the home is using it, as `HomeUse` does later."""

    uuid: Name
    name: Line
    gpu_class: Line
    busy: bool = False


class Hello(_Message):
    """The agent's first message. `resource` may be left out by an account that has one binding."""

    protocol: int
    name: Name
    resource: Line | None
    claims: Claims
    devices: Annotated[list[DeviceClaim], Meta(min_length=1, max_length=MAX_GPUS)]
    shares_post: bool = False


class AnyHello(Struct, frozen=True, tag="Hello"):
    """What every version's hello has, so that an agent of another version can be told what to install."""

    protocol: int


class Answer(_Message):
    number: int
    payload: bytes | None


class AccessOpened(_Message):
    lease_id: Id
    access: Access


class AccessFailed(_Message):
    lease_id: Id
    detail: Line


class AccessClosed(_Message):
    lease_id: Id


class HomeUse(_Message):
    """All the devices that something other than the agent and its buyers is using now."""

    uuids: Annotated[list[Name], Meta(max_length=MAX_GPUS)]


class Welcome(_Message):
    machine_id: int


class Refused(_Message):
    """The market's last word on this connection. Dialling again helps only if `retry` is set."""

    code: str
    detail: str
    retry: bool = False


class Question(_Message):
    """One step of a challenge for one device."""

    number: int
    uuid: str
    payload: bytes


class Judged(_Message):
    """A proof is over, so its devices' memory can be freed. Gives each device's verdict in words."""

    purpose: str
    verdicts: dict[str, str]


class Grant(Struct, frozen=True):
    """Access that should be open. `ends_in_s` is relative, since the agent's clock may be wrong.

    The buyer is told `warning_s` before the end.
    """

    lease_id: int
    uuids: list[str]
    ssh_key: str
    image: str | None
    ends_in_s: int
    warning_s: int = 0


class Assignments(_Message):
    """The whole of what the machine should be doing, so a lost message does no harm."""

    grants: list[Grant]
    closing: list[int]


class Dial(_Message):
    """A buyer is waiting at the relay. It names no address: the agent alone knows a lease's SSH port."""

    lease_id: int
    relay_id: int
    ticket: str


FromAgent = Hello | Answer | AccessOpened | AccessFailed | AccessClosed | HomeUse
ToAgent = Welcome | Refused | Question | Judged | Assignments | Dial

pack = msgspec.msgpack.encode
_from_agent: msgspec.msgpack.Decoder[FromAgent] = msgspec.msgpack.Decoder(FromAgent)
_to_agent: msgspec.msgpack.Decoder[ToAgent] = msgspec.msgpack.Decoder(ToAgent)
unpack_from_agent = _from_agent.decode
unpack_to_agent = _to_agent.decode
