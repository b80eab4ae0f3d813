"""The settings of `filter`. Each field is also a command-line flag."""

from collections.abc import Mapping
from typing import Any, Self, get_args

from pydantic import field_validator, model_validator

from ...corpus.settings import ReadingSettings
from ...job.settings import setting
from .codes import CODES, UNKNOWN, known_code
from .rules import Limits, RuleSet, limits_of

ENGLISH = "en", UNKNOWN  # junk is in no language, and the rules are there to find it
_SETS = get_args(RuleSet)


def _names(given: Any) -> list[str]:
    """From a list or from one text, with commas or spaces. YAML reads Norwegian's code as False."""
    each = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return " ".join("no" if one is False else str(one) for one in each).replace(",", " ").split()


class FilterSettings(ReadingSettings):
    """Which documents stay."""

    language: tuple[str, ...] = setting(
        (), "Keep these languages, such as en or en,de. und is text in none, such as numbers."
    )
    rules: tuple[str, ...] = setting((), "Quality rules for web pages: any of gopher, c4, fineweb.")
    rules_for: tuple[str, ...] = setting(
        (), "The languages that the rules judge, or all. Default: en,und. Others pass."
    )
    limits: tuple[str, ...] = setting(
        (),
        "Change rules, as in gopher.min_words=20 c4.curly_brackets=off. "
        "The report lists their names.",
    )
    where: str | None = setting(
        None, "Keep records for which this SQL condition holds, such as: meta.score >= 3."
    )

    @property
    def limits_in_force(self) -> Limits:
        return limits_of([*self.rules, *["language"] * bool(self.language)], self.limits)

    @property
    def judged_languages(self) -> tuple[str, ...]:
        return tuple(CODES) if "all" in self.rules_for else self.rules_for or ENGLISH

    @field_validator("language", mode="before")
    @classmethod
    def _are_languages(cls, given: Any) -> list[str]:
        return sorted(set(map(known_code, _names(given))))

    @field_validator("rules_for", mode="before")
    @classmethod
    def _are_languages_or_all(cls, given: Any) -> list[str]:
        return ["all"] if "all" in _names(given) else cls._are_languages(given)

    @field_validator("rules", mode="before")
    @classmethod
    def _are_sets_of_rules(cls, given: Any) -> list[str]:
        names = [name.lower() for name in _names(given)]
        for name in (name for name in names if name not in _SETS):
            raise ValueError(f"there are no rules {name!r}; choose among {', '.join(_SETS)}")
        return [name for name in _SETS if name in names]

    @field_validator("limits", mode="before")
    @classmethod
    def _are_changes(cls, given: Any) -> list[str]:
        """YAML may give a mapping, in which it has read `on` and `off` as booleans."""
        if not isinstance(given, Mapping):
            return _names(given)
        return [
            f"{name}={'on' if value is True else 'off' if value is False else value}"
            for name, value in given.items()
        ]

    @model_validator(mode="after")
    def _filters(self) -> Self:
        if not (self.language or self.rules or self.where):
            raise ValueError("Say what should stay: give --language, --rules or --where")
        if self.rules_for and not self.rules:
            raise ValueError("--rules-for has no effect without --rules")
        if self.rules and self.language and not {*self.language} & {*self.judged_languages}:
            raise ValueError(
                "The rules, which were made for English, would judge none of these languages. "
                f"To apply them all the same, give --rules-for {','.join(self.language)}"
            )
        _ = self.limits_in_force
        return self
