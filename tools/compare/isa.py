"""What the CPU has, and how an engine's process is held to a lower instruction set."""

import re
from pathlib import Path

OF_TREADLE, OF_ONEDNN = "TREADLE_ISA", "ONEDNN_MAX_CPU_ISA"
HIDE_AVX512 = Path(__file__).resolve().parents[2] / "build/tools/compare/libhide_avx512.so"


def cpu_facts(key: str) -> str:
    found = re.search(rf"^{key}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else ""


def cpu_has(flag: str) -> bool:
    return flag in cpu_facts("flags").split()


def holding(isa: str | None, variable: str | None) -> dict[str, str]:
    """The environment that holds an engine whose own switch is `variable`. Empty if none does."""
    if not isa:
        return {}
    name = isa if variable == OF_TREADLE else isa.removesuffix("_zen")
    switch = {variable: name} if variable else {}
    return switch | ({"LD_PRELOAD": str(HIDE_AVX512)} if cpu_has("cpuid_fault") else {})
