"""The commands that manage the local Prefect server."""

from cyclopts import App

from ..flows.server import local_server
from .output import JsonFlag, print_json, print_rows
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
    if json:
        print_json({"password": local_server.password()})
    else:
        print(local_server.password())


@app.command
def stop(*, json: JsonFlag = False) -> None:
    """Stop the server. Its history is kept."""
    stopped = local_server.stop_server()
    if json:
        print_json({"running": False, "stopped": stopped})
    else:
        print("The server has stopped." if stopped else "The server is not running.")


@app.command
def prepare(*, json: JsonFlag = False) -> None:
    """Give a team's own server its work pools, and the automation that ends silent runs."""
    quieten_prefect()
    from ..flows.server import connection, team_server

    with connection.prefect_server():
        team_server.prepare_server()
    if json:
        print_json({"pools": team_server.POOLS, "automation": team_server.AUTOMATION})
    else:
        print_rows(
            [("Pools", ", ".join(team_server.POOLS)), ("Automation", team_server.AUTOMATION)]
        )


def _print_status(server: local_server.Server | None, json: bool) -> None:
    if json:
        url, pid = (server.url, server.pid) if server else (None, None)
        print_json({"running": server is not None, "url": url, "pid": pid})
    elif server is None:
        print("The server is not running. `nearfield server start` starts it.")
    else:
        sign_in = "with what `nearfield server password` prints"
        print_rows(
            [("UI", f"{server.url}/v2/"), ("Sign in", sign_in), ("Process", f"{server.pid}")]
        )
