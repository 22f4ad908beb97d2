"""Other cards' proofs, on the first GPU: `python -m tests.benchmarks.gpu_classes`. It needs an H100.

Each class multiplies in Triton or in float32, as its own cards do, but Triton's tiling is the H100's. That
shows right answers at its sizes, and the memory that the prover takes, but nothing of those cards' speed.
Exits 1 if a proof fails, or would not fit.
"""

import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import torch

from gpu_challenge import Prover, find_class, judge
from gpu_challenge.prover.devices import _LEAST_OF_LABEL
from gpu_challenge.prover.kernels import kernels_for, plain, portable, tuning
from gpu_challenge.remote.rounds import ask_locally, run_together

DEVICE = torch.device("cuda:0")
CONTEXT_GIB = 0.7  # As `gpu_pulse` measures on an H100.
IN_TRITON = "CUDA-8GB", "CUDA-24GB", "CUDA-80GB"
IN_FLOAT32 = "CUDA-8GB-fp32", "CUDA-48GB-fp32", "RTX-2080-Ti", "T4"


def passes_and_fits(gpu_class, multiply):
    kernels = replace(kernels_for(DEVICE), multiply=multiply)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with (
        patch("gpu_challenge.prover.kernels._choose_once", return_value=kernels),
        closing(Prover(str(DEVICE))) as prover,
    ):
        verdict = judge(*run_together([(gpu_class, ask_locally(prover))]))
    taken_gib = torch.cuda.max_memory_reserved() / 2**30 + CONTEXT_GIB
    least_gib = _LEAST_OF_LABEL * gpu_class.memory_gb
    print(f"{verdict.message} It takes {taken_gib:.2f} GiB, and such a card has {least_gib:.2f} or more.")
    return verdict.passed and taken_gib <= least_gib


if __name__ == "__main__":
    in_triton = partial(portable.multiply, tiling=tuning.tilings_for(DEVICE, is_idle=True)[0])
    products = dict.fromkeys(IN_TRITON, in_triton) | dict.fromkeys(IN_FLOAT32, plain.multiply)
    met = [passes_and_fits(find_class(name), multiply) for name, multiply in products.items()]
    sys.exit(0 if all(met) else 1)
