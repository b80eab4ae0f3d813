"""An import's `report.html`, and its account for the Prefect UI."""

from pathlib import Path

from ...storage.folder.job_records import timestamp
from ..reporting import REPORT, SHOWN_IN_UI, as_markdown, markdown_table, write_page
from .account import Account
from .settings import ImportSettings


def write_report(
    root: Path, file: Path, settings: ImportSettings, account: Account, seconds: dict[str, float]
) -> None:
    write_page(
        root / REPORT,
        "checkpoints/report.html.jinja",
        {name: ", ".join(v) or None if isinstance(v, list) else v for name, v in settings},
        created=timestamp(),
        counts=[("Checkpoint", str(file)), *account.counts()],
        seconds=seconds,
        account=account,
    )


def account_markdown(account: Account) -> str:
    parts = [markdown_table(("Tensors", ""), account.counts())]
    for title, lines in account.details().items():
        parts += [f"**{title}**", "\n".join(f"- {as_markdown(n)}" for n in lines[:SHOWN_IN_UI])]
    return "\n\n".join(parts)
