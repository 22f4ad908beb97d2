"""Whether supply fits a need. Plain functions, shared with the simulations."""

from typing import NamedTuple

from restake import fleet, wire
from restake.primitives.amounts import Amount
from restake.primitives.errors import ConflictError
from restake.wire.market import ANY_CLASS

_UNITS = {"memory_gib": "GiB", "tops": "TOPS", "gb_per_s": "GB/s"}


class Lot(NamedTuple):
    """What one offer or bid can sell now. `free_for_s` is how long a lease may last before the next duty."""

    gpu_class: str
    price: Amount
    free_gpus: int
    min_gpus: int = 1
    max_duration_s: int | None = None
    free_for_s: int | None = None
    interruptible: bool = False
    claims: wire.Claims = wire.Claims()
    proved: wire.Proved | None = None
    confirmed: bool = False
    attested: bool = False


def sellable_seconds(duty_at: int | None, now: int, turnaround_s: int) -> int | None:
    """Return the longest lease that can open, run and close before a duty."""
    return None if duty_at is None else max(0, duty_at - now - 2 * turnaround_s)


def misfit(need: wire.Need, lot: Lot, minimums: wire.Minimums | None = None) -> str | None:
    """Return the first reason why a lot cannot serve a need, or None. Price, easiest to mend, is last."""
    if lot.gpu_class not in need.gpu_classes and ANY_CLASS not in need.gpu_classes:
        return "wrong_class"
    if minimums and _short_figures(lot.proved, minimums):
        return "too_slow"
    if minimums and minimums.confirmed and not lot.confirmed:
        return "unconfirmed"
    if minimums and minimums.attested and not lot.attested:
        return "unattested"
    if _unmet_claim(need, lot.claims):
        return "constraints"
    if lot.interruptible and not need.interruptible:
        return "interruptible"
    if lot.free_gpus < need.gpus:
        return "too_few"
    if need.gpus < lot.min_gpus:
        return "minimum_count"
    if lot.max_duration_s is not None and need.duration_s > lot.max_duration_s:
        return "too_long"
    if lot.free_for_s is not None and need.duration_s > lot.free_for_s:
        return "calendar"
    return "too_dear" if lot.price > need.max_price else None


def _short_figures(proved: wire.Proved | None, minimums: wire.Minimums) -> list[str]:
    """Name each proved figure that is below its minimum, with both values."""
    return [
        f"{f'{has:g}' if has else 'no'} {unit} of the {least:g} asked for"
        for name, unit in _UNITS.items()
        if (has := getattr(proved, name, 0)) < (least := getattr(minimums, name))
    ]


def _unmet_claim(need: wire.Need, claims: wire.Claims) -> str | None:
    """Name the first thing that a need asks of a host, and that its provider does not claim."""
    if need.region is not None and need.region.lower() != claims.region:
        return f"the region {need.region}"
    if claims.cpus < need.min_cpus:
        return f"{need.min_cpus} CPUs, only {claims.cpus}"
    if claims.ram_gb < need.min_ram_gb:
        return f"{need.min_ram_gb} GB of RAM, only {claims.ram_gb}"
    if claims.disk_gb < need.min_disk_gb:
        return f"{need.min_disk_gb} GB of disk, only {claims.disk_gb}"
    if fleet.driver_major(claims) < need.min_driver:
        return f"driver {need.min_driver} or later"
    return "NVLink" if need.nvlink and not claims.nvlink else None


def describe_minimums(minimums: wire.Minimums) -> str:
    """List what minimums ask for, as in "400 TOPS, attested"."""
    figures = [f"{least:g} {unit}" for name, unit in _UNITS.items() if (least := getattr(minimums, name))]
    return ", ".join(figures + [flag for flag in ("confirmed", "attested") if getattr(minimums, flag)])


def require_fit(need: wire.Need, lot: Lot, asset: wire.Asset, minimums: wire.Minimums | None = None) -> None:
    """Refuse a lot that cannot serve the need, with the reason as the error's code."""
    if reason := misfit(need, lot, minimums):
        raise ConflictError(reason, describe_misfit(reason, need, lot, asset, minimums))


def describe_misfit(
    reason: str, need: wire.Need, lot: Lot, asset: wire.Asset, minimums: wire.Minimums | None
) -> str:
    """Put one of `misfit`'s reasons into a sentence for the buyer."""
    supply = f"{lot.gpu_class} at {asset.format(lot.price)} a GPU-hour"
    short = _short_figures(lot.proved, minimums) if minimums else []
    return {
        "wrong_class": f"{lot.gpu_class} is not among the classes asked for.",
        "too_slow": f"{supply} has proved {', and '.join(short)}.",
        "unconfirmed": f"{supply} has not proved figures that confirm its name.",
        "unattested": f"{supply} is not attested.",
        "constraints": f"{supply} does not claim {_unmet_claim(need, lot.claims)}.",
        "interruptible": f"{supply} is interruptible, and a guaranteed lease is asked for.",
        "too_few": f"{supply} has {lot.free_gpus} free, and {need.gpus} are asked for.",
        "minimum_count": f"{supply} is sold {lot.min_gpus} or more at a time.",
        "too_long": f"{supply} is sold for at most {lot.max_duration_s} s.",
        "calendar": f"{supply} is free for only {lot.free_for_s} s, and then owed to its home.",
        "too_dear": f"{supply} is above the ceiling of {asset.format(need.max_price)}.",
    }[reason]
