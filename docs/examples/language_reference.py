"""Write Python's own language reference as a corpus: one JSON line for each topic."""

import json
import sys
from pathlib import Path
from pydoc_data.topics import topics

path = Path(sys.argv[1])
path.parent.mkdir(parents=True, exist_ok=True)
with path.open("w", encoding="utf-8") as corpus:
    for name, text in topics.items():
        print(json.dumps({"id": name, "text": text}), file=corpus)
