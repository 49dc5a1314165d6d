"""Benchmarks, run from the checkout: python -m bench.corpus, and python -m bench.targets."""

import hashlib
import json
import os
import sys
from pathlib import Path

# Before any engine is imported: no telemetry, and no thread pool of NumPy's beside theirs.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1", CI="true", HF_HUB_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1"
)

CHECKOUT = Path(__file__).resolve().parent.parent
WORK = CHECKOUT / "build" / "bench"
FETCHED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deputy-bench"

sys.path.append(str(CHECKOUT / "tests"))  # For hosts.py.


def build_stamp(facts: object) -> str:
    """Tells a result of this build, under these facts, from any other."""
    digest = hashlib.sha256(json.dumps(facts).encode())
    built = CHECKOUT / "build" / "lib"
    for file in [built / "libdeputy.so", *sorted(built.glob("deputy/backends/*.so"))]:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def publish_table(target: str, table: str, name: str = "performance.md") -> None:
    """Replaces what a make target has written into a page of the manual."""
    page = CHECKOUT / "docs" / name
    begin, end = (f"<!-- make {target}: {word} -->" for word in ("begin", "end"))
    before, _, rest = page.read_text().partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} lacks the lines {begin} and {end}")
    page.write_text("\n".join([before + begin, table, end + after]))
