"""Timing, peers' environments and the line that every benchmark prints."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[1]
WORK = ROOT / "benchmarks" / ".work"
SHARED_DATA = ROOT.parent / "shared" / "data"


def best_of(tries: int, work: Callable[[], object]) -> float:
    """The shortest of several timings, in seconds."""
    timings = []
    for _ in range(tries):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)


def report_ratio(
    name: str, ours: float, theirs: float, *, at_most: float | None = None, unit: str = "s"
) -> None:
    """Print our cost beside another's, and whether ours / theirs meets the goal `at_most`."""
    ratio = ours / theirs
    line = f"{name}: {ours:.4g} {unit} against {theirs:.4g} {unit}, ratio {ratio:.3g}"
    if at_most is not None:
        line += f" (goal {at_most:.3g}: {'met' if ratio <= at_most else 'MISSED'})"
    print(line, flush=True)


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of an environment that holds a peer, built on first use."""
    home = WORK / "peers" / name
    python, ready = home / "bin" / "python", home / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        ready.touch()
    return python
