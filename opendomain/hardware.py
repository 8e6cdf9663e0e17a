"""Choices that depend on the machine."""

import ctypes
import platform
from typing import Literal

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def default_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def fastest_precision(device: torch.device | None = None) -> Literal["bf16-mixed", "32-true"]:
    """The value for `Trainer(precision=...)` that trains fastest on this machine."""
    return "bf16-mixed" if has_fast_bfloat16(device or default_device()) else "32-true"


def in_compute_dtype(values: torch.Tensor) -> torch.Tensor:
    """Cast now what autocast would cast later, so that it happens once and the copies in between are smaller."""
    kind = values.device.type
    mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return values.to(torch.get_autocast_dtype(kind)) if mixed else values


def reuse_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, which then zeroes it again for the next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def square_root_(values: torch.Tensor) -> torch.Tensor:
    """In place. `sqrt_` goes through MKL, which on AMD processors is several times slower than these two."""
    return values.rsqrt_().reciprocal_()


def random_state(device: torch.device) -> list[torch.Tensor]:
    """Of the CPU's generator, and of the device's."""
    own = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *own]


def restore_random_state(state: list[torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(state[0].cpu())
    if device.type != "cpu" and state[1:]:
        torch.get_device_module(device).set_rng_state(state[1].cpu(), device)
