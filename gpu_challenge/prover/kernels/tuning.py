"""The order in which to try the tilings of Triton's product. A card is timed once, into Triton's cache."""

import json
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import torch
import triton
from triton.runtime.cache import get_cache_manager

from gpu_challenge.prover.kernels import portable
from gpu_challenge.prover.kernels.portable import Tiling

_TILINGS = (Tiling(256, 8, 4), Tiling(256, 8, 3), Tiling(128, 4, 4), Tiling(128, 4, 3), Tiling(128, 4, 2))
_BY_COPY_ENGINE = (Tiling(256, 8, 4, True), Tiling(256, 8, 3, True), Tiling(128, 4, 3, True))
_SIDE, _ROUNDS, _PRODUCTS = 8192, 3, 4
_FILE = "tilings.json"


def tilings_for(device: torch.device, *, is_idle: bool) -> list[Tiling]:
    """Return the current GPU's tilings, fastest first. Until it is timed while idle, the widest is first."""
    card = torch.cuda.get_device_properties(device)
    has_copy_engine = torch.version.cuda and torch.cuda.get_device_capability(device) >= (9, 0)
    tilings = [*_TILINGS, *(_BY_COPY_ENGINE if has_copy_engine else ())]
    key = f"{card.uuid} {triton.__version__} {tilings}"
    cache = get_cache_manager(sha256(key.encode()).hexdigest())
    if saved := cache.get_file(_FILE):
        with suppress(ValueError):  # A power cut can leave it empty.
            return [Tiling(*sizes) for sizes in json.loads(Path(saved).read_text())]
    if is_idle:
        with suppress(Exception):  # Nothing is saved, and a fault that lasts is reported when it is chosen.
            cache.put(json.dumps(ranked := _rank(tilings, device)), _FILE, binary=False)
            torch.cuda.empty_cache()
            return ranked
    return tilings


def _rank(tilings: list[Tiling], device: torch.device) -> list[Tiling]:
    a, b, out = torch.randint(-128, 128, (3, _SIDE, _SIDE), dtype=torch.int8, device=device)

    def seconds(tiling: Tiling, products: int) -> float:
        start = time.perf_counter()
        for _ in range(products):
            portable.multiply(a, b, out, tiling=tiling)
        torch.cuda.synchronize(device)
        return time.perf_counter() - start

    times: dict[Tiling, list[float]] = {}
    for tiling in tilings:
        with suppress(triton.OutOfResources):  # Most cards have too little shared memory for the widest.
            seconds(tiling, 1)
            times[tiling] = []
    for tiling in [*times] * _ROUNDS:  # In turns, since the card's clock rises as it wakes.
        times[tiling].append(seconds(tiling, _PRODUCTS))
    return sorted(times, key=lambda tiling: min(times[tiling]))
