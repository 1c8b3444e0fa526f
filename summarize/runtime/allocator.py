"""Settings of malloc, of oneDNN and of the garbage collector that save time."""

import atexit
import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# glibc cannot be asked for its settings. These are where its own adjustment ends up.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# oneDNN's cache of kernels, and torch's own on top of it. Each holds 1,024 by default.
_KERNEL_CACHES = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
_KERNELS_OF_A_PASS = 64
_active = ContextVar("keeping_memory", default=False)


@contextmanager
def keeping_memory(device_type: str) -> Iterator[None]:
    """Have glibc keep freed memory while a model runs on a CPU, and return it afterwards.

    It would give every large block back to the kernel, so each step would pay again for the page
    faults of its gradients and activations.
    """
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


def cache_few_kernels() -> None:
    """Have oneDNN keep the kernels of one pass only. This must come before its first product.

    Without padding, each pass has shapes of its own. In bf16, their kernels would be strewn over
    the heap, so that a run takes more memory, and malloc slows it by a quarter.
    """
    for name in _KERNEL_CACHES:
        os.environ.setdefault(name, str(_KERNELS_OF_A_PASS))


@contextmanager
def rare_collections() -> Iterator[None]:
    """Have Python look for cycles seldom, and not at exit, in a job that may be short.

    torch and transformers make a great many objects as they load, and a full collection
    walks them all.
    """
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
