"""The commands that check and complete an installation."""

from pathlib import Path
from typing import Literal

from .output import JsonFlag, print_result
from .running import quieten_prefect


def doctor(*, json: JsonFlag = False) -> int:
    quieten_prefect()
    from ..core import doctor as environment
    from ..flows.server.connection import describe_server
    from ..storage.errors import InputError
    from ..storage.home import home_folder

    try:
        server = environment.Finding("Server", describe_server())
    except InputError as error:
        server = environment.Finding("Server", str(error), True)
    findings = [environment.versions(), environment.devices(), environment.kernels()]
    findings += environment.faiss_build(), server
    findings += map(environment.free_disk, ("Disk", "Home"), (Path.cwd(), home_folder()))
    rows = [(one.name, "PROBLEM: " * one.is_problem + one.found) for one in findings]
    print_result({one.name.lower(): one for one in findings}, rows, json)
    return int(any(one.is_problem for one in findings))


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    from .main import make_app

    print(make_app().generate_completion(shell=shell))
