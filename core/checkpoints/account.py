"""The account of every tensor, as the terminal, the report and the Prefect UI all show it."""

from dataclasses import dataclass, field

from ...storage.errors import NearfieldError


@dataclass(frozen=True)
class Mismatch:
    name: str
    source: str
    expected: tuple[int, ...]
    found: tuple[int, ...]
    reason: str

    def __str__(self) -> str:
        shapes = f"the model has {list(self.expected)}, the checkpoint {list(self.found)}"
        return f"{self.name}: {shapes if self.expected != self.found else self.reason}"


@dataclass(frozen=True, kw_only=True)
class Account:
    loaded: list[str]  # the model's names
    missing: list[str]
    mismatched: list[Mismatch]
    unused: list[str]  # the checkpoint's names
    passed_over: list[str]
    sources: dict[str, str]  # for each loaded name, the checkpoint's
    suggestions: dict[str, str]  # for a missing name, an unused one that may be it
    prefix: str
    target_prefix: str
    notes: list[str]
    applied: list[str] = field(default_factory=list)  # scales, adapters and renamings

    @property
    def warning(self) -> str | None:
        if not self.unused:
            return None
        return (
            f"{len(self.unused):,} of the checkpoint's tensors have no place in the model, and are "
            f"left behind, such as {self.unused[0]}. --strict makes that an error."
        )

    @property
    def is_complete(self) -> bool:
        return not (self.missing or self.mismatched)

    def counts(self) -> list[tuple[str, str]]:
        kinds = "loaded", "missing", "mismatched", "unused"
        rows = [(kind.capitalize(), f"{len(getattr(self, kind)):,}") for kind in kinds]
        old, new = (
            f"'{prefix}'" if prefix else "none" for prefix in (self.prefix, self.target_prefix)
        )
        return [*rows, ("Prefix", f"{old} in the checkpoint, {new} in the model")]

    def details(self) -> dict[str, list[str]]:
        hints = {name: f" (perhaps {source})" for name, source in self.suggestions.items()}
        lists = {
            "Missing": [name + hints.get(name, "") for name in self.missing],
            "Mismatched": list(map(str, self.mismatched)),
            "Unused": self.unused,
            "Applied": self.applied,
            "Check": self.notes,
        }
        return {title: lines for title, lines in lists.items() if lines}


class IncompleteImport(NearfieldError):
    """Tensors are missing, mismatched or, if `strict`, unused. Nothing was loaded or written."""

    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self.account = account

    def __str__(self) -> str:
        account = self.account
        if account.is_complete:
            return (
                f"--strict: {len(account.unused):,} of the checkpoint's tensors have no place in "
                f"the model, such as {account.unused[0]}. Nothing was written."
            )
        remedy = "--rename or --prefix"
        remedy += ", or --allow-partial to initialise them afresh" if account.loaded else ""
        counts = f"{len(account.missing):,} missing and {len(account.mismatched):,} mismatched"
        return (
            f"The model's tensors are incomplete: {counts}, such as "
            f"{[*account.missing, *account.mismatched][0]}. Nothing was written. Use {remedy}."
        )
