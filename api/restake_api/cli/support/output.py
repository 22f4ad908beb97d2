"""Printing messages: a list as a table, one message as its fields, or either as JSON."""

import re
import shlex
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from decimal import Context, Decimal
from typing import Any

import msgspec

from restake import wire
from restake.primitives.clock import format_time
from restake_api.cli.support.money import money, with_readable_amounts
from restake_api.runtime.text import printable


class AnyonesLease(wire.Lease):
    """A lease in the operator's list, which shows whose it is."""


class AnyonesJob(wire.Job):
    """A job in the operator's list, which shows whose it is."""


class AnyonesMachine(wire.Machine):
    """A machine in the operator's list, which shows whose it is."""


class OfferByTops(wire.Offer):
    """An offer in a list that is sorted by the price of a proved TOPS, which shows that price."""

    @property
    def tops_price(self) -> str | None:
        if not (self.proved and self.proved.tops):
            return None
        price = Decimal(self.price).scaleb(-self.asset.decimals)
        each = Context(prec=4).divide(price, Decimal(self.proved.tops))
        return f"{each.normalize():f} {self.asset.symbol}/TOPS-h"


# The fields that a list of each message shows. Others show all of theirs.
_COLUMNS: dict[type, str] = {
    AnyonesJob: "id state buyer name leases paid end_reason command",
    AnyonesLease: "id state buyer provider machine_id gpus gpu_class paid end_reason",
    AnyonesMachine: "id provider name resource online devices",
    wire.Action: "id at kind account detail",
    wire.ApiKey: "id name scopes expires_at revoked_at",
    wire.Bid: "id order_id machine_id gpu_class price state reason",
    wire.Binding: "id resource role state checked_at end_reason",
    wire.Check: "id uuid passed message",
    wire.Device: (
        "id uuid name gpu_class proved attested_at state busy held_mib lease_id proved_at retry_at "
        "owed_price owed_until failure"
    ),
    wire.Epoch: "id state opened_at closes_at pool",
    wire.Event: "cursor at kind subject_id message",
    wire.Finding: "id at machine_id lease_id tool summary",
    wire.Job: "id name state exit_code leases paid created_at command",
    wire.JournalEntry: "id at amount reason subject_id source_purse target_purse note",
    wire.Lease: "id state gpus gpu_class price funded_until verified_seconds paid end_reason",
    wire.Machine: "id name resource online devices",
    wire.Offer: (
        "id gpu_class proved attested held_mib free_gpus min_gpus price reliability backing notice_s "
        "max_duration_s free_until state timed_pulses claims"
    ),
    wire.Order: "id state need minimums automatic expires_at lease_id",
    wire.Prices: "gpu_class interruptible median lowest highest gpu_seconds leases",
    wire.Proof: "id purpose timed lease_id state finished_at checks",
    wire.Webhook: "id url state delivered_at failures retry_at error kinds",
    wire.Wait: "due_at message",
    wire.Quote: (
        "bid_id offer_id gpu_class proved attested price reliability backing notice_s extendable "
        "provider claims"
    ),
}
_COLUMNS[OfferByTops] = _COLUMNS[wire.Offer].replace(" price ", " price tops_price ")
_LABELS = {
    "gb_per_s": "GB/s",
    "held_mib": "MiB held by home",
    "claims": "provider claims",
    "gpu_class": "gpu",
    "owed_price": "sells for at most",
    "idle_s": "closes if idle for",
    "cursor": "#",
    "subject_id": "about",
}
_IMPLIED = ("asset", "estimated", "confirmed", "could_be")
_RARE = ("held_mib", "held_seconds", "attested", "timed")  # Left out while they are zero.
_ASSURANCES = ("confirmed", "could_be", "attested")  # An offer that is shown alone spells these out.


def show(value: object, *, as_json: bool) -> None:
    """Print a value as JSON, or as a table or fields."""
    if isinstance(value, Iterator):
        value = list(value)
    if as_json:
        print(msgspec.json.format(wire.encode(value).decode()))
    else:
        text = "\n".join(_lines(value, None))
        print(text)
        if re.search(r"~-?\d+\.\d{4}", text) and sys.stdout.isatty():
            print("~ marks an amount that is cut short. `restake --exact ...` shows every digit.")


def duration(seconds: int) -> str:
    """Return seconds in a form such as 1h 30m."""
    parts = zip(
        (seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60), "dhms", strict=True
    )
    return " ".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def figures(proved: wire.Proved) -> str:
    """Return proved figures in a form such as 73.2 GiB, 1390 TOPS, 3110 GB/s."""
    return f"{proved.memory_gib:.3g} GiB, {proved.tops:g} TOPS, {proved.gb_per_s:g} GB/s"


def _lines(value: object, asset: wire.Asset | None) -> list[str]:
    if isinstance(value, list):
        return _table(value, asset) if value else ["None."]
    if isinstance(value, msgspec.Struct | Mapping):
        return _fields(value, asset)
    return [printable(str(value))]


def _fields(message: Any, asset: wire.Asset | None) -> list[str]:
    fields = dict(message) if isinstance(message, Mapping) else msgspec.structs.asdict(message)
    asset = fields.get("asset") or getattr(fields.get("lease"), "asset", asset)
    rows, sections = [], []
    for name, value in fields.items():
        label = _label(name) if isinstance(message, msgspec.Struct) else printable(str(name))
        is_spelt_out = isinstance(message, wire.Offer) and name in _ASSURANCES
        is_left_out = not is_spelt_out and (_is_absent(message, name, value) or name in _IMPLIED)
        if value in ([], (), {}) or is_left_out:
            continue
        if isinstance(message, wire.Books) and name == "withdrawals":  # The operator pays these.
            value = {account: message.asset.format(amount) for account, amount in value.items()}
        if _is_nested(value):
            sections += ["", f"{label}:", *(f"  {line}".rstrip() for line in _lines(value, asset))]
        else:
            rows.append([label, _cell(message, name, value, asset)])
    return _aligned(rows) + sections if rows else sections[1:]


def _is_absent(owner: object, name: str, value: object) -> bool:
    if isinstance(owner, wire.Device) and name.startswith("owed_"):
        return not _owes(owner)
    if name in ("timed_pulses", "extendable"):  # Only their lack is news.
        return bool(value)
    return value is None or (name in _RARE and not value)


def _owes(device: wire.Device) -> bool:
    return device.owed_until > time.time()


def _state_of(owner: object, state: str) -> str:
    """The market keeps `state`'s first values, and says the rest in other fields."""
    if isinstance(owner, wire.Lease) and owner.outage:
        return "suspended"
    if isinstance(owner, wire.Device) and owner.occupant:
        return f"quarantined until lease {owner.occupant} is torn down"
    if isinstance(owner, wire.Offer) and state == "open" and not owner.online:
        return "offline (its agent is not connected)"
    if isinstance(owner, wire.Offer) and state == "paused" and owner.reason != state:
        return f"paused ({owner.reason})"
    return state


def _is_nested(value: object) -> bool:
    if isinstance(value, list):
        return isinstance(value[0], msgspec.Struct)
    return isinstance(value, msgspec.Struct | Mapping) and not isinstance(
        value, wire.Claims | wire.Need | wire.Minimums | wire.Proved | wire.GameCheck
    )


def _table(messages: Sequence[Any], asset: wire.Asset | None) -> list[str]:
    kind = type(messages[0])
    names = _COLUMNS.get(kind, "").split() or [
        name for name in kind.__struct_fields__ if name not in _IMPLIED
    ]
    names = [name for name in names if not all(_is_absent(m, name, getattr(m, name)) for m in messages)]
    rows = [
        [_cell(m, name, getattr(m, name), getattr(m, "asset", asset)) for name in names] for m in messages
    ]
    return _aligned([[_label(name).upper() for name in names], *rows])


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _label(name: str) -> str:
    return _LABELS.get(name) or name.removesuffix("_s").removesuffix("_id").replace("_", " ")


def _cell(owner: object, name: str, value: object, asset: wire.Asset | None) -> str:
    match value:
        case False if name == "attested":
            return "no"
        case _ if _is_absent(owner, name, value):
            return "-"
        case str() if name == "state":
            return printable(_state_of(owner, value))
        case float() if name == "reliability":
            return f"{value:.1%}"
        case bool():
            return "yes" if value else "no"
        case wire.Amount() if asset:
            is_price = name.endswith("price") or isinstance(owner, wire.Prices)
            return money(value, asset) + ("/GPU-h" if is_price else "/GPU" * (name == "backing"))
        case str() if name == "explanation" and asset:
            return printable(with_readable_amounts(value, asset))
        case int() if name in ("at", "since") or name.endswith(("_at", "_until")):
            return format_time(value)
        case int() if name.endswith("_s"):
            return duration(value)
        case str() if name == "gpu_class" and getattr(owner, "confirmed", False):
            return printable(f"{value} (confirmed)")
        case str() if name == "gpu_class" and (cheaper := getattr(owner, "could_be", ())):
            more = f" or {len(cheaper) - 2} more" * (len(cheaper) > 2)
            return printable(f"{value} (could be {', '.join(cheaper[:2])}{more})")
        case str() if name == "gpu_class" and getattr(owner, "estimated", False):
            return printable(f"{value} (estimated)")
        case tuple((int(start), int(end))) if name == "windows":
            return f"{format_time(start)} for {duration(end - start)}"
        case list() if name == "command":
            return printable(shlex.join(value))
        case list() | tuple():
            return ", ".join(_cell(owner, name, item, asset) for item in value)
        case msgspec.Struct():
            return printable(_summary(value, asset))
    return printable(str(value))


def _summary(message: Any, asset: wire.Asset | None) -> str:
    match message:
        case wire.Device():
            state = (
                "leased"
                if message.lease_id
                else "busy"
                if message.busy
                else _state_of(message, message.state)
            )
            return f"{message.gpu_class} {state}{' (owes a guarantee)' * _owes(message)}"
        case wire.Proved():
            return figures(message)
        case wire.Check():
            return message.message
        case wire.GameCheck():
            verdict = {True: "holds", False: f"fails at {message.witness}", None: "undecided"}[message.holds]
            return f"{verdict} ({message.method})"
    given = {name: value for name, value in msgspec.structs.asdict(message).items() if value}
    return (
        ", ".join(f"{_label(name)} {_cell(message, name, value, asset)}" for name, value in given.items())
        or "-"
    )
