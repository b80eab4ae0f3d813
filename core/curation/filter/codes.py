"""The languages that can be told apart, by their ISO 639 codes."""

from difflib import get_close_matches

import pycld2

UNKNOWN, OTHER = "und", "mis"
# CLD2 has some withdrawn codes, and one for each Chinese script.
_USUAL = {"iw": "he", "jw": "jv", "zh-Hant": "zh", "nb": "no", "fil": "tl"}
_DETECTED: dict[str, str] = {
    code: name.replace("_", " ").title()
    for name, code in pycld2.LANGUAGES
    if name in pycld2.DETECTED_LANGUAGES and not name.startswith("X_")
}
NAMES = {UNKNOWN: "no language", OTHER: "an unknown language"} | {
    _USUAL.get(code, code): name for code, name in _DETECTED.items() if code != "zh-Hant"
}
CODES = list(NAMES)
NUMBERS = {code: CODES.index(_USUAL.get(code, code)) for code in _DETECTED}  # by CLD2's codes


def known_code(given: str) -> str:
    if (code := _USUAL.get(given.lower(), given.lower())) in NAMES:
        return code
    start = code.replace("_", "-").partition("-")[0]
    by_name = {name.lower(): one for one, name in NAMES.items()}
    near = [one for name, one in by_name.items() if start in (one, name[:3], name)]
    near += [by_name[name] for name in get_close_matches(start, by_name, 2, 0.75)]
    near += get_close_matches(start, NAMES, 3, 0.6) if len(start) <= 3 else []
    tries = ", ".join(f"{one} ({NAMES[one]})" for one in dict.fromkeys(near or ["en", "de", "zh"]))
    raise ValueError(f"{given!r} is not the code of a language that can be detected; try {tries}")
