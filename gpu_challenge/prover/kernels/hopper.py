"""The product on an H100 or H200, in CUDA: Triton cannot share one load between two thread blocks."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from gpu_challenge.protocol import arithmetic
from gpu_challenge.protocol.shapes import TILE
from gpu_challenge.prover.kernels import driver

COMPUTE_CAPABILITY = (9, 0)

_STAGES = 4
_SHARED_BYTES = _STAGES * (3 * TILE * TILE + 16)
_THREADS = 288


def multiply(a: Tensor, b: Tensor, out: Tensor) -> None:
    """Launch the kernel that does what `plain.multiply` does, on the current stream."""
    side = len(a)
    a_map = driver.tensor_map(a, [(side, TILE, side)])
    # The tensor cores deal out columns two at a time among four threads, 16 times over. Fetching the rows of
    # `b` in the inverse order leaves each thread with 32 neighbours.
    b_map = driver.tensor_map(
        b, [(2, 2, side), (4, 4, 32 * side), (16, 16, 2 * side), (side // TILE, 1, TILE * side)]
    )
    processors = torch.cuda.get_device_properties(a.device).multi_processor_count
    _kernel(torch.cuda.current_device()).launch(processors // 2 * 2, a_map, b_map, out, side)


@cache
def _kernel(card: int) -> driver.Kernel:
    return driver.Kernel(card, _cubin(), "multiply", _THREADS, _SHARED_BYTES)


@cache
def _cubin() -> bytes:
    mixing = {name: getattr(arithmetic, name) for name in ("MIX_FIRST", "MIX_SHIFT", "MIX_SECOND")}
    constants = {"TILE": TILE, "STAGES": _STAGES, **mixing}
    return driver.compile_cuda(Path(__file__).with_suffix(".cu"), "sm_90a", constants)
