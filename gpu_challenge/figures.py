"""What a full proof shows of a card: lower bounds on its memory and speed, and what else could give them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from typing import Protocol

from gpu_challenge.classes import NETWORK_ALLOWANCE_S, GpuClass
from gpu_challenge.protocol.shapes import PULSE_SHAPE, Shape

# How much longer than its advertised figures a card may take: to open a lease, and hot from a buyer's job.
OPENING_SLACK, WARM_SLACK = 0.3, 0.6
# What a host can bring to a sweep: PCIe 5 carries 64 GB/s at most, and 16 cores have digested 77.
_HOST_BYTES_PER_S = 80e9
_THREE_DIGITS = Context(prec=3, rounding=ROUND_FLOOR)


@dataclass(frozen=True)
class Proved:
    """Lower bounds on a card's memory, its int8 arithmetic and its memory bandwidth."""

    memory_gib: float
    tops: float
    gb_per_s: float

    def __str__(self) -> str:
        return f"{self.memory_gib:g} GiB, {self.tops:g} TOPS and {self.gb_per_s:g} GB/s"


class Figures(Protocol):
    """A `Proved`, or a market's copy of one."""

    @property
    def memory_gib(self) -> float: ...
    @property
    def tops(self) -> float: ...
    @property
    def gb_per_s(self) -> float: ...


def proved_by(shape: Shape, fill_s: float, sweep_s: float) -> Proved | None:
    """Return what right answers in these times prove, or None if a clock saw no time pass.

    Nothing is taken off for the round trip, which the prover controls. Bytes that could have come from
    outside the card during the sweep count towards neither its memory nor its bandwidth.
    """
    if min(fill_s, sweep_s) < 1e-6:
        return None
    operations_per_s = shape.fill_operations / fill_s
    pass_s = sweep_s / shape.all_passes
    held_bytes = max(0.0, shape.stored_bytes - pass_s * _outside_bytes_per_s(shape, operations_per_s))
    return Proved(*map(_round_down, (held_bytes / 2**30, operations_per_s / 1e12, held_bytes / pass_s / 1e9)))


def promised(gpu_class: GpuClass, figures: Figures | None, slack: float) -> GpuClass:
    """Return the class, with its bounds drawn in to those of a card that is sold at these figures.

    The `cpu` class is held to no figures, since its times are those of whatever else the machine is doing.
    """
    if figures is None or gpu_class.name == "cpu":
        return gpu_class
    shape, operations_per_s = gpu_class.shape, figures.tops * 1e12

    def bound_s(work: int, rate: float) -> float:
        return round(work / rate * (1 + slack) + NETWORK_ALLOWANCE_S, 2) if rate else math.inf

    bytes_per_s = figures.gb_per_s and figures.gb_per_s * 1e9 + _outside_bytes_per_s(shape, operations_per_s)
    return replace(
        gpu_class,
        fill_bound_s=min(gpu_class.fill_bound_s, bound_s(shape.fill_operations, operations_per_s)),
        sweep_bound_s=min(gpu_class.sweep_bound_s, bound_s(shape.swept_bytes, bytes_per_s)),
    )


def could_be(name: str, figures: Figures, classes: Mapping[str, GpuClass]) -> list[str] | None:
    """List the cheaper cards whose datasheets reach these figures, cheapest first.

    An empty list confirms the name. Return None for a class that names no card.
    One with no price is taken to be dearer than all.
    """
    claimed = classes.get(name)
    if claimed is None or claimed.unnamed or name == "cpu":
        return None
    cheaper = sorted(
        (card.price, card.name)
        for card in classes.values()
        if card.peak and card.price and card.price < (claimed.price or math.inf)
        if card.memory_gb >= figures.memory_gib
        and card.peak[0] >= figures.tops
        and card.peak[1] >= figures.gb_per_s
    )
    return [card_name for _, card_name in cheaper]


def _outside_bytes_per_s(shape: Shape, operations_per_s: float) -> float:
    """How fast a card could get bytes that it does not hold: from its host, or by making them again."""
    if shape.stored_bytes <= PULSE_SHAPE.stored_bytes:  # A CPU's proof, whose memory is the host's.
        return 0.0
    return max(_HOST_BYTES_PER_S, operations_per_s / (2 * shape.side))


def _round_down(figure: float) -> float:
    return float(_THREE_DIGITS.create_decimal(figure))
