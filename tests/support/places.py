"""Folders of the checkout."""

from pathlib import Path

SUPPORT = Path(__file__).resolve().parent
ROOT = SUPPORT.parent.parent
STORED = ROOT / "tests" / "stored"
