"""The CUDA driver, through ctypes: what each card says it is, and a context that runs the kernels."""

from __future__ import annotations

import ctypes
import struct
import uuid
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from gpu_challenge.watch._kernels import GAPS_A_PROBE, MAX_SMS, PTX

_SM_COUNT, _COMPUTE_MODE, _PREEMPTS, _MPS_ENABLED = 16, 20, 90, 133
_STACK_SIZE, _DEVICE_MAP, _NOT_READY = 0, 2, 600
_TURN = struct.Struct("<3Q")


class NoGpuError(Exception):
    """There is no card to watch. The message says why."""


class CudaError(Exception):
    """A call to the driver failed."""


class Driver:
    """libcuda, started."""

    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise NoGpuError("NVIDIA's driver (libcuda.so.1) is not installed, or not visible.") from error
        count = c_int()
        try:
            self.call("cuInit", 0)
            self.call("cuDeviceGetCount", byref(count))
        except CudaError as error:
            raise NoGpuError(f"NVIDIA's driver shows no card: {error}.") from error
        if not count.value:
            raise NoGpuError("NVIDIA's driver shows no card.")
        self.cards = [Card(self, index) for index in range(count.value)]

    def call(self, function: str, *arguments: object) -> None:
        self.check(function, getattr(self.library, function)(*arguments))

    def check(self, function: str, status: int) -> None:
        if status:
            name = c_char_p()
            self.library.cuGetErrorName(status, byref(name))
            fault = f"{function} gave {name.value.decode() if name.value else status}"
            is_full = name.value == b"CUDA_ERROR_OUT_OF_MEMORY"
            raise CudaError(f"the card is too full for the watcher ({fault})" if is_full else fault)


class Card:
    """One visible card. It holds no context, and so no memory, until `open`."""

    def __init__(self, driver: Driver, index: int) -> None:
        self._driver, self._device = driver, c_int()
        self._context, self._out = c_void_p(), c_void_p()
        self._kernels: dict[str, c_void_p] = {}
        name, identity, size = ctypes.create_string_buffer(96), ctypes.create_string_buffer(16), c_size_t()
        driver.call("cuDeviceGet", byref(self._device), index)
        driver.call("cuDeviceGetName", name, len(name), self._device)
        driver.call("cuDeviceGetUuid", identity, self._device)
        driver.call("cuDeviceTotalMem_v2", byref(size), self._device)
        self.facts: dict[str, Any] = {
            "uuid": f"GPU-{uuid.UUID(bytes=identity.raw)}",
            "name": name.value.decode(errors="replace"),
            "sms": self._attribute(_SM_COUNT),
            "memory_mib": size.value >> 20,
            "mps": self._attribute(_MPS_ENABLED),
        }

    @property
    def is_open(self) -> bool:
        return bool(self._kernels)

    def open(self) -> None:
        """Make a context and compile the kernels, unless that would get in the job's way."""
        if self._attribute(_COMPUTE_MODE):
            raise CudaError("the card admits one process at a time, and that is left to the job")
        if self._attribute(_PREEMPTS) == 0:
            raise CudaError("the card is too old to interrupt a kernel")
        call, module = self._driver.call, c_void_p()
        call("cuCtxCreate_v2", byref(self._context), 0, self._device)
        with suppress(CudaError):  # The kernels use no stack, which is much of a context's memory.
            call("cuCtxSetLimit", _STACK_SIZE, c_size_t(0))
        call("cuMemHostAlloc", byref(self._out), c_size_t(MAX_SMS), _DEVICE_MAP)
        call("cuModuleLoadData", byref(module), PTX.encode())
        kernels = {"turns": c_void_p(), "census": c_void_p()}
        for name, kernel in kernels.items():
            call("cuModuleGetFunction", byref(kernel), module, name.encode())
        self._kernels = kernels

    def close(self) -> None:
        if self._context:
            self._driver.library.cuCtxDestroy_v2(self._context)
        self._context, self._kernels = c_void_p(), {}

    def start(self, kernel: str) -> None:
        """Launch a kernel. It writes to the host's memory, since a copy would take another turn."""
        blocks, threads = (1, 1) if kernel == "turns" else (4 * self.facts["sms"], 1024)
        ctypes.memset(self._out, 0, MAX_SMS)
        arguments = (c_void_p * 1)(ctypes.addressof(self._out))
        self._driver.call("cuCtxSetCurrent", self._context)
        sizes = (blocks, 1, 1, threads, 1, 1, 0)
        self._driver.call("cuLaunchKernel", self._kernels[kernel], *sizes, None, arguments, None)

    def is_done(self) -> bool:
        self._driver.call("cuCtxSetCurrent", self._context)
        status = self._driver.library.cuStreamQuery(None)
        if status == _NOT_READY:
            return False
        self._driver.check("cuStreamQuery", status)
        return True

    def turns(self) -> list[tuple[int, ...]]:
        """Return what `turns` wrote: for each, its nanoseconds, its cycles, and the gap after it."""
        written = ctypes.string_at(self._out, _TURN.size * GAPS_A_PROBE)
        return [turn for turn in _TURN.iter_unpack(written) if any(turn)]

    def sms_seen(self) -> int:
        """Return how many SMs `census` ran on."""
        return sum(ctypes.string_at(self._out, MAX_SMS))

    def _attribute(self, number: int) -> int | None:
        """None means that the driver is too old to know it."""
        value = c_int()
        failed = self._driver.library.cuDeviceGetAttribute(byref(value), number, self._device)
        return None if failed else value.value
