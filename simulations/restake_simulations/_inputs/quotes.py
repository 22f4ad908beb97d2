"""Reading a price list: what a GPU-hour of each card is quoted at."""

import re
from collections import Counter, defaultdict
from functools import cache, lru_cache, partial
from statistics import median
from typing import NamedTuple

from gpu_challenge import ClassError, match_classes
from restake.tables import Number, Row
from restake_simulations._inputs.scenario import UNIT, File
from restake_simulations._inputs.sheets import GPU_WORD, Layout, Sheet, told

_PER_GPU = ("price_per_gpu_hour", "usd_per_gpu_hour", "price_per_gpu_hour_usd", "price_per_gpu", "usd_gpu_hr")
_COUNTS = ("gpus", "gpu_count", "num_gpus", "num_gpu", "gpu_num", "ngpus", "accelerator_count")
_LAYOUT = Layout(
    "prices",
    {
        "gpu_class": ("gpu_class", "gpu", "gpu_name", "gpu_model", "gpu_type", "accelerator_name", "model"),
        "price": (*_PER_GPU, "usd_hr", "price", "price_per_hour", "usd_per_hour", "dph_total", "dph_base"),
        "gpus": (*_COUNTS, "number_of_gpus"),
        "memory": ("gpu_memory", "gpu_memory_gb", "vram_gb", "vram", "gpu_ram", "gpu_info"),
        "spot": ("spot", "is_spot", "is_bid"),
    },
    required=[["gpu_class"], ["price"]],
    numeric=["price"],
)
# As "8x H100", "8xH100", "H100 x8" and "H100 (8x)". In "PCIe x16" the number is the slot's.
_COUNTED_NAMES = (
    re.compile(r"(?P<count>[1-9]\d?) ?[x\xd7] ?(?P<name>\D.*)", re.IGNORECASE),
    re.compile(r"(?P<name>.+) \(?[x\xd7] ?(?P<count>[1-8])\)?"),
    re.compile(r"(?P<name>.+) \(?(?P<count>[1-8])[x\xd7]\)?"),
)
_COUNT_WORD = re.compile(rf"{GPU_WORD.pattern}|^(qty|quantity|count)$")
_SKYPILOT_MEMORY = re.compile(r"SizeInMiB['\"]: ?(\d{1,9})")
_LEFT_OUT = {
    "no_gpu": ("row names no GPU", "rows name no GPU"),
    "no_price": ("row has no price", "rows have no price"),
    "spot": ("row is a spot price", "rows are spot prices"),
}
_MEMORY_SLACK = 0.1  # An L40S of 48 GB reports 45 GiB, and a B200 is sold as 180 GB and as 192.


class Quotes(NamedTuple):
    """A file's prices for a GPU-hour, and how it was understood.

    `prices` go by the classes that each row may be for, and `by_name` by those that its name alone may mean.
    """

    prices: dict[frozenset[str], list[int]]
    by_name: dict[frozenset[str], list[int]]
    columns: dict[str, str]
    left_out: dict[str, int]
    note: str
    warnings: list[str]
    is_divided: bool


class _Offer(NamedTuple):
    """One row. `classes` are those that it may be for, which its `gigabytes` narrow down later."""

    name: str
    classes: frozenset[str]
    price: int
    gpus: Number
    is_spot: bool
    gigabytes: float


def meanings(name: str) -> frozenset[str]:
    """Return the engine's classes that a name can mean, or the bare name if it knows none."""
    return frozenset(_memories(name))


@cache
def _memories(name: str) -> dict[str, int]:
    for spelling in (name, f"{name}GB"):
        try:
            return {found.name: found.memory_gb for found in match_classes(spelling)}
        except ClassError:
            continue
    return {"".join(filter(str.isalnum, name.casefold())): 0}


def read_price(sheet: Sheet, text: str) -> int:
    """Parse a cell's dollars into the smallest unit."""
    price = round(sheet.number(text) * UNIT)
    if not 0 < price <= 100_000 * UNIT or {*text} & {*"€£¥₹"}:
        raise ValueError("is not a price for an hour in dollars, above 0 and up to 100,000")
    return price


def read_quotes(settings: File) -> Quotes:
    """Read a price list. A machine's price is divided by its GPUs, and spot prices give way to others.

    Prices are not divided if their heading says that they are for one GPU, or if none grows with its count.
    """
    sheet, left_out = Sheet(settings, _LAYOUT), Counter[str]()
    offers = []
    for row in sheet:
        offer = _offer(sheet, row)
        if isinstance(offer, str):
            left_out[offer] += 1
        else:
            offers.append(offer)
    if not offers:
        raise sheet.refusal("it has no prices of GPUs")
    offers = _by_memory(offers, is_hint=sheet.is_called("memory", "gpu_info"))
    on_demand = {offer.classes for offer in offers if not offer.is_spot}
    listed = [offer for offer in offers if not offer.is_spot or offer.classes not in on_demand]
    left_out["spot"] = len(offers) - len(listed)

    name, warnings = sheet.path.name, []
    is_per_gpu = "gpu" in sheet.heading("price").lower()
    if not is_per_gpu and "gpus" not in settings.columns and _ignore_their_counts(listed):
        is_per_gpu = True
        warnings.append(
            f"The prices in {name} do not grow with the GPUs, so each is taken to be for one. If they are "
            "for whole machines, name the count with --set prices.columns.gpus=HEADING."
        )
    elif not is_per_gpu:
        warnings += [
            f"{heading!r} in {name} looks like a count of GPUs, and is not used. If the prices are for that "
            "many, give --set prices.columns.gpus=HEADING."
            for heading in sheet.unused_counts("gpus", _COUNT_WORD)
        ]
    prices, by_name = defaultdict(list), defaultdict(list)
    for offer in listed:
        price = offer.price if is_per_gpu else max(1, round(offer.price / offer.gpus))
        prices[offer.classes].append(price)
        by_name[meanings(offer.name)].append(price)
    is_divided = not is_per_gpu and any(offer.gpus != 1 for offer in listed)
    note = (
        f"{told(len(listed), 'price', 'prices')} of {name} {'is' if len(listed) == 1 else 'are'} used"
        + ", each divided by its GPUs" * is_divided
        + "".join(f"; {told(left_out[cause], *why)}" for cause, why in _LEFT_OUT.items() if left_out[cause])
        + f". It gives {', '.join(f'{field} from {heading}' for field, heading in sheet.headings.items())}."
    )
    return Quotes(dict(prices), dict(by_name), sheet.headings, dict(+left_out), note, warnings, is_divided)


def _offer(sheet: Sheet, row: Row) -> _Offer | str:
    """A row's offer, or the cause for which it is left out."""
    name, gpus = sheet.text(row, "gpu_class"), sheet.optional(row, "gpus", partial(_count, sheet))
    if not name or gpus == 0:
        return "no_gpu"
    if counted := next(filter(None, (form.fullmatch(name) for form in _COUNTED_NAMES)), None):
        name, gpus = counted["name"], gpus or int(counted["count"])
    # A catalogue of machines lists some that it sells only as spot, or not at present.
    if "gpus" in sheet and not sheet.optional(row, "price", sheet.number):
        return "no_price"
    price = sheet.read(row, "price", partial(read_price, sheet))
    is_spot = sheet.text(row, "spot").lower() in ("true", "yes", "1")
    return _Offer(name, meanings(name), price, gpus or 1, is_spot, _gigabytes(sheet, row))


def _gigabytes(sheet: Sheet, row: Row) -> float:
    """The row's memory, given in GB or MiB, or 0 if it gives none."""
    found = _SKYPILOT_MEMORY.search(sheet.text(row, "memory"))
    written = int(found[1]) if found else sheet.optional(row, "memory", partial(_size, sheet))
    size = float(written or 0)
    return size / 1024 if size > 2000 else size


def _by_memory(offers: list[_Offer], is_hint: bool) -> list[_Offer]:
    """Narrow each offer to the classes that have its memory.

    A list gives the memory of one card or of them all, so two A100s with 80 GB may be of either size. The
    rows that fit only one way decide. SkyPilot's GpuInfo is just a hint, since it may be the host's memory.
    """
    fits = [(_fitting(o.name, o.gigabytes), _fitting(o.name, o.gigabytes / float(o.gpus))) for o in offers]
    is_total = sum(bool(in_all) - bool(each) for each, in_all in fits) > 0
    narrowed = []
    for offer, (each, in_all) in zip(offers, fits, strict=True):
        classes = (in_all or each) if is_total else (each or in_all)
        if not (classes or is_hint) and offer.gigabytes and any(_memories(offer.name).values()):
            gigabytes = offer.gigabytes / float(offer.gpus if is_total else 1)
            classes = frozenset([f"{offer.name} {round(gigabytes)}GB"])
        narrowed.append(offer._replace(classes=classes or offer.classes))
    return narrowed


@lru_cache(4096)
def _fitting(name: str, gigabytes: float) -> frozenset[str]:
    memories = _memories(name).items()
    return frozenset(known for known, gb in memories if gb and abs(gigabytes - gb) <= _MEMORY_SLACK * gb)


def _size(sheet: Sheet, text: str) -> Number | None:
    """Memory only tells variants apart, so one such as "40/80" is no reason to refuse a price."""
    try:
        return _count(sheet, re.sub(r"(?i) ?[gm]i?b?$", "", text))
    except ValueError:
        return None


def _count(sheet: Sheet, text: str) -> Number:
    if not 0 <= (number := sheet.number(text.removesuffix("x"))) <= 10**7:
        raise ValueError("is not a count from 0 to 10,000,000")
    return number


def _ignore_their_counts(offers: list[_Offer]) -> bool:
    """Whether each card that comes in unlike numbers costs much the same, as if they were its stock."""
    prices: dict[frozenset[str], dict[Number, list[int]]] = defaultdict(lambda: defaultdict(list))
    for offer in offers:
        prices[offer.classes][offer.gpus].append(offer.price)
    growths = [
        median(by_count[max(by_count)]) / median(by_count[min(by_count)])
        for by_count in prices.values()
        if max(by_count) >= 2 * min(by_count)
    ]
    return bool(growths) and all(0.8 < growth < 1.25 for growth in growths)
