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
_FRAME = """<!doctype html><html lang="en"><title>Nearfield report</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<body style="margin: 0; font: 15px/1.5 system-ui, sans-serif">
<form hidden style="max-width: 24rem; margin: 4rem auto; padding: 0 1rem">
<p><label for="password">
To sign in, paste what <code>nearfield server password</code> prints.</label>
<p><input id="password" type="password" autofocus> <button>Sign in</button>
<p role="alert"></p></form>
<iframe hidden sandbox style="border: 0; width: 100%; height: 100vh; vertical-align: top"></iframe>
<script>
const form = document.forms[0], frame = document.querySelector("iframe"), key = "prefect-password";
async function show(secret) {
  const headers = {Authorization: "Basic " + secret};
  const response = await fetch(location.pathname + ".html", {headers});
  form.hidden = response.status !== 401;
  frame.hidden = !form.hidden;
  if (form.hidden) {
    localStorage.setItem(key, secret);
    frame.srcdoc = await response.text();
  }
}
form.onsubmit = async (event) => {
  event.preventDefault();
  await show(btoa(encodeURI(form.elements.password.value.trim())));
  form.querySelector("[role=alert]").textContent = "That is not the password.";
};
show(localStorage.getItem(key));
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
