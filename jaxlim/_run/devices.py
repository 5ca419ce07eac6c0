"""The devices that JAX offers, and how much work suits one."""

import functools
from typing import Any

import jax

_ACCELERATOR_SCALE = 64
_ASSUMED_MEMORY = 1 << 31  # Of a device that does not report its own.


@functools.cache
def _local_devices() -> tuple[Any, ...]:
    return tuple(jax.local_devices())


def usable_devices() -> tuple[Any, ...]:
    """All of the default backend's, or the one that ``jax.default_device`` has chosen."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    if chosen is None:
        return _local_devices()
    return (jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen,)


def is_accelerator(device: Any) -> bool:
    return device.platform != "cpu"


def host_device() -> Any:
    """The CPU, unless ``JAX_PLATFORMS`` leaves it out."""
    platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
    return jax.local_devices(backend="cpu")[0] if "cpu" in (platforms or "cpu") else None


def block_scale() -> int:
    """How many times more items a block of work should hold than on a CPU."""
    return _ACCELERATOR_SCALE if is_accelerator(usable_devices()[0]) else 1


def free_memory(device: Any) -> int:
    stats = device.memory_stats() or {}
    return stats.get("bytes_limit", _ASSUMED_MEMORY) - stats.get("bytes_in_use", 0)
