"""The `--out` folder: every audit's runs, each whole or absent, and a little state between them."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from evenhand.errors import RefusedError
from evenhand.store.manifest import MANIFEST, sha256
from evenhand.store.run_folder import (
    RUN_ID,
    RunFolder,
    StoreError,
    file_system,
    is_local,
    location_of,
    read_file,
    reading,
)

# Deep enough that <out>/*/*/parity.parquet never matches a run that is still being written.
_PRIVATE = ".evenhand/audits"
_MARK = ".evenhand/served"
CHAMPION_FILE = "champion"
"""The state file that names the last promoted run, so that its loss is seen."""
_SHAREABLE = (".html", ".md", MANIFEST)


class Store:
    def __init__(self, out: str) -> None:
        self.system, self.root = file_system(out)
        self.is_local = is_local(self.system)
        if self.is_local and Path(self.root).is_file():
            raise RefusedError(f"{out} is a file. Name a folder for the runs with --out.")
        self._is_marked = False

    def mark(self) -> None:
        """From now on, an empty folder or bucket in the store's place is an error, not a store."""
        if self.is_local:
            Path(self.root, _MARK).parent.mkdir(parents=True, exist_ok=True)
        self._replace(f"{self.root}/{_MARK}", b"evenhand serve has used this store.\n", 0o666)
        self._is_marked = True

    def require_in_place(self) -> None:
        if self._is_marked and read_file(self.system, f"{self.root}/{_MARK}") is None:
            raise StoreError(
                f"The runs are gone from {location_of(self.system, self.root)}. Put them back, "
                "or restart `evenhand serve` to begin anew."
            )

    def audit_names(self) -> list[str]:
        self.require_in_place()
        names = {*self._list(self.root), *self._list(f"{self.root}/{_PRIVATE}")}
        return sorted(name for name in names if not name.startswith("."))

    def runs(self, name: str) -> list[RunFolder]:
        """An audit's runs, oldest first. On an object store, check `is_whole` before reading."""
        run_ids = sorted(filter(RUN_ID.fullmatch, self._list(f"{self.root}/{name}")))
        return [self.run(name, run_id) for run_id in run_ids]

    def run(self, name: str, run_id: str) -> RunFolder:
        return RunFolder(self.system, f"{self.root}/{name}/{run_id}")

    def newest_recorded(self, name: str) -> RunFolder | None:
        return next((r for r in reversed(self.runs(name)) if r.is_recorded and r.is_whole), None)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold this while writing for an audit. The system frees it if the process dies."""
        self.require_in_place()
        if self.is_local:
            path = Path(self._private(name), "lock")
            path.parent.mkdir(parents=True, exist_ok=True)
        else:
            digest = sha256(self._private(name).encode())[:16]
            path = Path(tempfile.gettempdir(), f"evenhand-{os.getuid()}-{digest}.lock")
        with FileLock(path):
            yield

    def publish(self, name: str, run_id: str, files: Mapping[str, bytes]) -> RunFolder:
        """Write a run, under the audit's lock."""
        folder = self.run(name, run_id)
        if self.is_local:
            _rename_into_place(Path(self._private(name), "staging"), Path(folder.path), files)
        else:
            self._upload(folder, files)
        return folder

    def remove(self, run: RunFolder, name: str) -> None:
        """Delete a run, under the audit's lock. A kill leaves it whole or absent."""
        if self.is_local:
            staging = Path(self._private(name), "staging")
            shutil.rmtree(staging, ignore_errors=True)
            Path(run.path).rename(staging)
            shutil.rmtree(staging)
        else:
            for path in (f"{run.path}/{MANIFEST}", run.path):
                with suppress(FileNotFoundError):
                    self.system.rm(path, recursive=True)

    def read_state(self, name: str, file: str = "state.json") -> bytes | None:
        return read_file(self.system, f"{self._private(name)}/{file}")

    def write_state(self, name: str, content: bytes, file: str = "state.json") -> None:
        self._replace(f"{self._private(name)}/{file}", content, 0o600)

    def write_page(self, name: str, content: bytes) -> str:
        """Put a file at the top of the store, and say where it is."""
        path = f"{self.root}/{name}"
        self._replace(path, content, 0o666)
        return location_of(self.system, path)

    def _private(self, name: str) -> str:
        return f"{self.root}/{_PRIVATE}/{name}"

    def _list(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError), reading(self.system, folder):
            if self.is_local:
                return os.listdir(folder)  # noqa: PTH208 (years of runs, and no need to stat them)
            return [
                path.rstrip("/").rpartition("/")[2] for path in self.system.ls(folder, detail=False)
            ]
        return []

    def _replace(self, path: str, content: bytes, mode: int) -> None:
        if self.is_local:
            write_whole(Path(path), content, mode)
        else:
            self.system.pipe_file(path, content)

    def _upload(self, folder: RunFolder, files: Mapping[str, bytes]) -> None:
        """Object stores cannot rename a folder. A run exists once its manifest, sent last, does."""
        paths = {f"{folder.path}/{name}": content for name, content in files.items()}
        manifest = f"{folder.path}/{MANIFEST}"
        try:
            self.system.pipe({path: paths[path] for path in paths if path != manifest})
            self.system.pipe_file(manifest, paths[manifest])
        except Exception:
            with suppress(Exception):
                self.system.rm(folder.path, recursive=True)
            raise


def write_whole(path: Path, content: bytes, mode: int) -> None:
    """Replace a local file in one step."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        _write(draft, content, mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _rename_into_place(staging: Path, final: Path, files: Mapping[str, bytes]) -> None:
    shutil.rmtree(staging, ignore_errors=True)  # Left by a run that was killed.
    try:
        for name, content in files.items():
            _write(staging / name, content, 0o666 if name.endswith(_SHAREABLE) else 0o600)
        for folder in {(staging / name).parent for name in files}:
            _sync(folder)
        final.parent.mkdir(exist_ok=True)
        staging.rename(final)
        _sync(final.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write(path: Path, content: bytes, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:  # A failed write names no file.
        raise OSError(error.errno, error.strerror, str(path)) from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
