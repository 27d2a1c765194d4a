"""Timing, peers' environments and the line that every benchmark prints."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from subprocess import PIPE
from typing import Any

ROOT = Path(__file__).parents[1]
WORK = ROOT / "benchmarks" / ".work"
EVENHAND = Path(sys.executable).with_name("evenhand")
SHARED_DATA = ROOT.parent / "shared" / "data"
TRIES = 5

PEERS = {
    "aequitas": ["aequitas>=1.1", "pyarrow"],
    "error-parity": ["error-parity", "pandas", "pyarrow<22"],  # It needs NumPy 1.
    "pyfixest": ["pyfixest", "pyarrow"],
    "pysubgroup": ["pysubgroup", "pyarrow<22"],  # It needs NumPy 1.
    "script": [
        "aequitas>=1.1",
        "pyarrow",
        *(f"{name}=={version(name)}" for name in ("prefect", "great-expectations")),
    ],
}


def best_of(tries: int, work: Callable[[], object]) -> float:
    """The shortest of several timings, in seconds."""
    timings = []
    for _ in range(tries):
        start = time.perf_counter()
        work()
        timings.append(time.perf_counter() - start)
    return min(timings)


def side_by_side(*works: Callable[[], object], tries: int = TRIES) -> list[float]:
    """Each one's shortest time. They take turns, so that other load on the machine hits all."""
    rounds = [[best_of(1, work) for work in works] for _ in range(tries)]
    return [min(timings) for timings in zip(*rounds, strict=True)]


def report_ratio(
    name: str, ours: float, theirs: float, *, at_most: float | None = None, unit: str = "s"
) -> None:
    """Print our cost beside another's, and whether ours / theirs meets the goal `at_most`."""
    ratio = ours / theirs
    line = f"{name}: {ours:.4g} {unit} against {theirs:.4g} {unit}, ratio {ratio:.3g}"
    if at_most is not None:
        line += f" (goal {at_most:.3g}: {'met' if ratio <= at_most else 'MISSED'})"
    print(line, flush=True)


def peer_python(name: str) -> Path:
    """The interpreter of an environment that holds a peer, built on first use."""
    home = WORK / "peers" / name
    python, ready = home / "bin" / "python", home / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[name]], check=True)
        ready.touch()
    return python


@contextmanager
def peer(name: str, script: str, *arguments: object) -> Iterator[Callable[[], str]]:
    """Has a script in a peer's environment do its work once a call, and gives its answer."""
    command = [peer_python(name), ROOT / "benchmarks/peers" / script, name, *map(str, arguments)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:

        def work() -> str:
            print(file=process.stdin, flush=True)
            return next(line for line in process.stdout if line.startswith("done"))[4:].strip()

        work()  # Its imports are no part of a try.
        yield work


def measure(*command: object, tries: int = 1, **options: Any) -> tuple[float, float]:
    """A command's shortest time in seconds, and its least peak memory in MiB."""
    results = []
    for _ in range(tries):
        launch = [sys.executable, Path(__file__).with_name("launcher.py"), *map(str, command)]
        done = subprocess.run(launch, capture_output=True, text=True, check=False, **options)
        if done.returncode not in (0, 1) or "Traceback" in done.stderr:  # 1 is a gate's "no".
            raise SystemExit(f"{command} failed:\n{done.stderr[-3000:]}")
        results.append(json.loads(done.stdout))
    seconds, memory = zip(*results, strict=True)
    return min(seconds), min(memory)


@contextmanager
def workplace() -> Iterator[tuple[Path, dict[str, str]]]:
    """An empty folder, and an environment that points at a running Prefect server."""
    from evenhand.flows.server import temporary_server

    with tempfile.TemporaryDirectory() as folder, temporary_server() as server:
        server.wait()
        private = {"PREFECT_HOME": f"{folder}/prefect", "GX_ANALYTICS_ENABLED": "false"}
        yield Path(folder), {**os.environ, **server.client_settings, **private}


def write_json(path: Path, content: object) -> Path:
    path.write_text(json.dumps(content, default=str))
    return path
