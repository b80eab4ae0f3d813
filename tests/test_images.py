"""What the Dockerfile must hold, as far as that shows without building it."""

import re
import runpy
import subprocess
import sys

import pytest
from places import ROOT

TEXT = (ROOT / "docker" / "Dockerfile").read_text().replace("\\\n", " ")
STAGES = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", TEXT, re.M | re.S))
HASWELL = {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"}
target_for = runpy.run_path(str(ROOT / "docker" / "kernel_target.py"))["target_for"]


def test_the_cuda_image_can_build_tritons_launcher():
    """It needs a compiler, the C library's headers, which gcc only recommends, and Python's."""
    as_root = STAGES["base"] + STAGES["cuda"].partition("\nUSER")[0]
    installed = " ".join(re.findall(r"^RUN .*apt-get install ([^&\n]*)", as_root, re.M)).split()
    assert {"gcc", "libc6-dev"} <= set(installed)
    assert re.search(r"^FROM python:\S+ AS base", TEXT, re.M), "another base may lack Python.h"


@pytest.mark.parametrize("image", ["cpu", "cuda"])
def test_the_images_user_compiles_the_kernels_for_the_common_target(image):
    assert "docker/compile_kernels.py" in STAGES[image].partition("\nUSER nearfield")[2]
    assert "kernel_target.choose_target()" in STAGES["base"]
    assert "NUMBA_CACHE_DIR=/home/nearfield/" in STAGES["base"]
    assert "!docker/*.py" in (ROOT / ".dockerignore").read_text().split()


def test_cpus_with_avx2_share_a_target_and_no_other_gets_it():
    assert target_for(HASWELL) == target_for(HASWELL | {"avx512f", "sse4a"})
    assert {"+avx2", "+f16c"} <= set(target_for(HASWELL)["NUMBA_CPU_FEATURES"].split(","))
    assert all(target_for(HASWELL - {flag}) == {} for flag in HASWELL)


def test_numba_names_its_cached_kernels_by_that_target_alone():
    target = target_for(HASWELL)
    code = "from numba.core.registry import cpu_target as t\n"
    code += "print(*t.target_context.codegen().magic_tuple()[1:])"
    said = subprocess.check_output([sys.executable, "-c", code], env=target, text=True)
    assert said.split() == list(target.values())
