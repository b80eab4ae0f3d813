"""Has Numba compile for any CPU with AVX2, so that the kernels in the image serve on all of them.

Python imports this as it starts. On a CPU that lacks a feature, Numba compiles for that CPU itself.
"""

import os

# x86-64-v3, by the names of LLVM and of Linux. Some kernels look for `avx2` and `f16c` in the list.
_FEATURES = {name: name for name in ("avx", "avx2", "bmi2", "f16c", "fma", "movbe", "xsave")}
_FEATURES |= {"bmi": "bmi1", "lzcnt": "abm"}


def target_for(flags: set[str]) -> dict[str, str]:
    if flags.issuperset(_FEATURES.values()):
        features = ",".join(f"+{name}" for name in _FEATURES)
        return {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": features}
    if "asimd" in flags:  # any 64-bit ARM
        return {"NUMBA_CPU_NAME": "generic"}
    return {}


def choose_target() -> None:
    if not {"NEARFIELD_NATIVE_KERNELS", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"} & set(os.environ):
        with open("/proc/cpuinfo") as lines:
            flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
        os.environ.update(target_for(set(flags.split())))
