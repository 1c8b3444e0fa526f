"""Keeping freed memory for the next step.

glibc gives every large block back to the kernel when it is freed, so each step on a CPU pays
again for the page faults of its gradients and activations.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# glibc cannot be asked for its settings. These are where its own adjustment ends up.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}
_active = ContextVar("keeping_memory", default=False)


@contextmanager
def keeping_memory(device_type: str) -> Iterator[None]:
    """Have glibc keep freed memory while a model runs on a CPU, and return it afterwards."""
    if device_type != "cpu" or _active.get() or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting, value in _KEEPING.items():
        libc.mallopt(setting, value)
    _active.set(True)
    try:
        yield
    finally:
        _active.set(False)
        for setting, value in _USUAL.items():
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
