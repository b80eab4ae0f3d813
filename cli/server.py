"""The commands that manage the local Prefect server."""

from cyclopts import App

from ..flows.server import local_server
from .output import JsonFlag, print_result
from .running import quieten_prefect

app = App(name="server", help="Start, inspect or stop the local Prefect server.")


@app.command
def start(*, json: JsonFlag = False) -> None:
    """Start the server, with the history of earlier runs."""
    _print_status(local_server.start_server(), json)


@app.command
def status(*, json: JsonFlag = False) -> None:
    """Say whether the server is running, and where."""
    _print_status(local_server.running_server(), json)


@app.command
def password(*, json: JsonFlag = False) -> None:
    """Print the user:password string that the UI asks for."""
    secret = local_server.password()
    print_result({"password": secret}, secret, json)


@app.command
def stop(*, json: JsonFlag = False) -> None:
    """Stop the server. Its history is kept."""
    stopped = local_server.stop_server()
    words = "The server has stopped." if stopped else "The server is not running."
    print_result({"running": False, "stopped": stopped}, words, json)


@app.command
def prepare(*, json: JsonFlag = False) -> None:
    """Give a team's own server its work pools, and the automation that ends silent runs."""
    quieten_prefect()
    from ..flows.server import connection, team_server

    with connection.required_server():
        team_server.prepare_server()
    pools, automation = team_server.POOLS, team_server.AUTOMATION
    rows = [("Pools", ", ".join(pools)), ("Automation", automation)]
    print_result({"pools": pools, "automation": automation}, rows, json)


def _print_status(server: local_server.Server | None, json: bool) -> None:
    url, pid = (server.url, server.pid) if server else (None, None)
    sign_in = "with what `nearfield server password` prints"
    rows = [("UI", f"{url}/v2/"), ("Sign in", sign_in), ("Process", f"{pid}")]
    words = rows if server else "The server is not running. `nearfield server start` starts it."
    print_result({"running": server is not None, "url": url, "pid": pid}, words, json)
