"""Processor levels: the few classes of processor that the kernels tell apart.

The level alone fixes the width of vectors and the layout of packed rows. Code that was compiled ahead for a
level therefore works beside code compiled on the spot for any one processor of that level.

FASTCLF_LEVEL names another level. If the processor lacks it, its layouts run on portable instructions, so
every level can be rehearsed and tested anywhere.
"""

import ctypes
import os
import platform
import sys
from typing import NamedTuple

import numba
from numba.core.codegen import get_host_cpu_features

_MACHINE = platform.machine().lower()
FAMILY = {"x86_64": "x86", "amd64": "x86", "aarch64": "arm", "arm64": "arm"}.get(_MACHINE, _MACHINE)
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20  # from Linux's elf.h and arm64's hwcap.h


class Level(NamedTuple):
    name: str
    family: str
    cpu: str  # LLVM's name for a processor that has no more than `features`
    features: frozenset[str]  # all that code compiled for the level may use
    marks: frozenset[str]  # those that a compiler's target must list to be of this level
    register_bytes: int
    register_count: int
    base: "Level | None" = None  # a lower level with the same layouts, whose kernels serve here too
    gains: tuple[str, ...] = ()  # LLVM intrinsics that make a kernel of `base` worth compiling anew

    @property
    def lineage(self) -> list["Level"]:
        """The levels whose kernels serve this one, best first."""
        return [self, *(self.base.lineage if self.base else ())]

    @property
    def is_of_this_family(self) -> bool:
        return self.family in (FAMILY, "")

    def extended(self, name: str, feature: str, *gains: str) -> "Level":
        features, marks = self.features | {feature}, self.marks | {feature}
        return self._replace(name=name, features=features, marks=marks, base=self, gains=gains)


_V2 = frozenset({"cx16", "sahf", "popcnt", "crc32", "sse3", "ssse3", "sse4.1", "sse4.2"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

PORTABLE = Level("portable", "", "generic", frozenset(), frozenset(), 16, 16)
_SSE4 = Level("sse4", "x86", "x86-64-v2", _V2, frozenset({"ssse3"}), 16, 16)
_AVX2 = Level("avx2", "x86", "x86-64-v3", _V3, frozenset({"avx2"}), 32, 16)
_AVX512 = Level("avx512", "x86", "x86-64-v4", _V4, frozenset({"avx512bw"}), 64, 32)
_AVX512_VNNI = _AVX512.extended("avx512-vnni", "avx512vnni", "llvm.x86.avx512.pmaddw.d")
_AVX512_BITALG = _AVX512_VNNI.extended("avx512-bitalg", "avx512bitalg", "llvm.ctpop.v")
_NEON = Level("neon", "arm", "generic", frozenset({"neon"}), frozenset({"neon"}), 16, 32)
LEVELS = {  # from the least to the best
    level.name: level
    for level in (
        PORTABLE,
        _SSE4,
        _AVX2,
        _AVX2.extended("avx2-vnni", "avxvnni"),
        _AVX512,
        _AVX512_VNNI,
        _AVX512_BITALG,
        _AVX512_BITALG.extended("avx512-amx", "amx-int8", "llvm.x86.avx512.vpdpbusd"),
        _NEON,
        _NEON.extended("neon-dot", "dotprod", "llvm.aarch64.neon.uabd"),
    )
}
# What a wheel carries. Processors without AVX2 are too few to be worth a third of its size.
COMMON_LEVELS = [level for level in LEVELS.values() if level.family == FAMILY and level != _SSE4]


def level_named(name: str) -> Level:
    if name not in LEVELS:
        raise ValueError(f"There is no processor level {name!r}. The levels are {', '.join(LEVELS)}.")
    return LEVELS[name]


def _signed(sign: str, listed: str) -> frozenset[str]:
    return frozenset(feature[1:] for feature in listed.split(",") if feature.startswith(sign))


def _processor_features() -> frozenset[str]:
    features = _signed("+", get_host_cpu_features())
    if FAMILY != "arm":
        return features
    # LLVM may list nothing on Arm. All 64-bit Arm has NEON, and all Apple silicon has dot products.
    if sys.platform == "linux":
        has_dot = bool(ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP)
    else:
        has_dot = sys.platform == "darwin"
    return features | ({"neon", "dotprod"} if has_dot else {"neon"})


def target_features(cpu: str | None, listed: str | None, processor: frozenset[str]) -> frozenset[str]:
    """What the compiler may use, given NUMBA_CPU_NAME and NUMBA_CPU_FEATURES."""
    if listed is None:
        return processor
    named = {"x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}.get(cpu or "", frozenset())
    features = _signed("+", listed) | (frozenset() if _signed("-", listed) & named else named)
    for feature, implied in (("avx512bw", "avx2"), ("avx2", "ssse3")):
        if feature in features:
            features |= {implied}
    return features


def best_level(features: frozenset[str]) -> Level:
    return [level for level in LEVELS.values() if level.marks <= features][-1]


PROCESSOR = _processor_features()
_TARGET = target_features(numba.config.CPU_NAME, numba.config.CPU_FEATURES, PROCESSOR)
LEVEL = level_named(os.environ.get("FASTCLF_LEVEL") or best_level(_TARGET).name)
_NATIVE = [level for level in LEVEL.lineage if level.marks <= _TARGET]
# The features that kernels may ask for by name.
FEATURES = _NATIVE[0].features & _TARGET if _NATIVE else frozenset()
# The levels whose precompiled kernels can be run.
LOADABLE = [level for level in _NATIVE if level.features <= PROCESSOR]
