"""What the Dockerfile must hold, as far as that shows without building it."""

import re

from places import ROOT


def test_the_cuda_image_can_build_tritons_launcher():
    """It needs a compiler, the C library's headers, which gcc only recommends, and Python's."""
    text = (ROOT / "docker" / "Dockerfile").read_text().replace("\\\n", " ")
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)\n(.*?)(?=^FROM|\Z)", text, re.M | re.S))
    as_root = stages["base"] + stages["cuda"].partition("\nUSER")[0]
    installed = " ".join(re.findall(r"^RUN .*apt-get install ([^&\n]*)", as_root, re.M)).split()
    assert {"gcc", "libc6-dev"} <= set(installed)
    assert re.search(r"^FROM python:\S+ AS base", text, re.M), "another base may lack Python.h"
