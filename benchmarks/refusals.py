"""How soon, and in how much memory, a file past a limit is refused."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from support.common import print_table

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
import oversized

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        found = {name: oversized.refusal(name, Path(folder)) for name in oversized.CASES}
    if accepted := [name for name, one in found.items() if not one["message"]]:
        sys.exit(f"Not refused: {accepted}")
    rows = [(n, f"{one['seconds']:.2f}", f"{one['bytes'] / 1e6:,.0f}") for n, one in found.items()]
    print_table(["File", "Seconds", "Peak MB"], rows)
