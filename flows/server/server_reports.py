"""Runs' reports on the local server, since a page of the UI may not link to a file."""

import base64
import hmac
import shutil
from pathlib import Path
from typing import Any
from uuid import UUID

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from .local_server import password, server_folder

PREFIX = "/reports/"
# A link carries no password. This page holds nothing, and fetches the report with the UI's.
_FRAME = """<!doctype html><title>Nearfield report</title><body style="margin: 0">
<iframe sandbox style="border: 0; width: 100%; height: 100vh; display: block"></iframe>
<script>
const headers = {Authorization: "Basic " + localStorage.getItem("prefect-password")};
fetch(location.pathname + ".html", {headers}).then(async (response) => {
  if (response.status === 401) location = "/v2/";
  else document.querySelector("iframe").srcdoc = await response.text();
});
</script>"""


def keep_report(run: UUID, report: Path) -> str:
    """A copy, since the folder's next run replaces its report. Returns the link."""
    _path(run).parent.mkdir(exist_ok=True)
    shutil.copyfile(report, _path(run))
    return f"{PREFIX}{run}"


def reports_app() -> Any:
    expected = b"Basic " + base64.b64encode(password().encode())

    def content(request: Request) -> Response:
        if not hmac.compare_digest(request.headers.get("Authorization", "").encode(), expected):
            return Response("Unauthorized", 401)
        path = _path(request.path_params["run"])
        return FileResponse(path) if path.exists() else Response("No such report.", 404)

    frame = Route(PREFIX + "{run:uuid}", lambda request: HTMLResponse(_FRAME))
    return Starlette(routes=[Route(PREFIX + "{run:uuid}.html", content), frame])


def _path(run: UUID) -> Path:
    return server_folder() / "reports" / f"{run}.html"
