"""What the compiler needs to know of a processor."""

from typing import NamedTuple


def power_of_two(least: int) -> int:
    """The lanes of the narrowest vector that holds so many elements."""
    return 1 << (least - 1).bit_length()


class Target(NamedTuple):
    cpu: str  # as LLVM names it
    features: str
    lanes: int  # how many float32 fit in a vector register
    registers: int
    has_masks: bool = False  # a part of a vector can be loaded or stored in one quick instruction
    scales_floats: bool = False  # it has AVX-512's instruction for x 2^n
    cache_bytes: int = 1 << 19  # how much one core can expect to find again in its own cache

    @staticmethod
    def of(cpu: str, features: dict[str, bool], architecture: str) -> "Target":
        flags = ",".join(f"{'+' if present else '-'}{name}" for name, present in features.items())
        if features.get("avx512vl"):
            return Target(cpu, flags, lanes=16, registers=32, has_masks=True, scales_floats=True)
        if features.get("avx"):
            return Target(cpu, flags, lanes=8, registers=16, cache_bytes=1 << 18)
        return Target(cpu, flags, lanes=4, registers=16 if architecture == "x86_64" else 32)
