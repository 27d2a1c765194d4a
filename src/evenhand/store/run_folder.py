"""Reading one run's folder."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import Any

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenhand.errors import EvenhandError, RefusedError
from evenhand.policy.results import TESTS
from evenhand.store.manifest import MANIFEST, Manifest, sha256
from evenhand.store.migrations import NewerFormatError, parse_manifest, upgraded_table

# A run's id says when it was made and what it is about, so a listing is enough to pick runs.
RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{6}Z_(?:\d{4}-\d\d-\d\d|audit|trial|check)")


def new_run_id(now: datetime, kind: str, recorded: bool, day: date | None) -> str:
    tag = "check" if kind == "check" else str(day or "audit") if recorded else "trial"
    return f"{now:%Y%m%dT%H%M%S.%f}Z_{tag}"


def file_system(location: str) -> tuple[Any, str]:
    """The file system of a path or URL, and the path in it."""
    try:
        system, path = fsspec.url_to_fs(location, use_listings_cache=False)
    except ImportError:
        raise RefusedError(
            f"{location} needs its fsspec package. For S3, install evenhand[s3]."
        ) from None
    except ValueError:
        raise RefusedError(f"{location} is neither a folder nor a known kind of URL.") from None
    return system, path.rstrip("/")


def location_of(system: Any, path: str) -> str:
    """The inverse of `file_system`: a local path as it is, and any other as a URL."""
    return path if is_local(system) else str(system.unstrip_protocol(path))


def is_local(system: Any) -> bool:
    return "file" in system.protocol


class StoreError(EvenhandError):
    """The store did not say what it holds, which is not the same as holding nothing."""


@contextmanager
def reading(system: Any, path: str) -> Iterator[None]:
    """Let FileNotFoundError mean that nothing is there, and any other error a StoreError."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None
    except Exception as error:
        # The library's own message may hold a signed URL.
        number = error.errno if isinstance(error, OSError) else None
        cause = os.strerror(number) if number else type(error).__name__
        raise StoreError(
            f"The store could not be read at {location_of(system, path)} ({cause}). "
            "Check that it is up and that you may read it, and try again."
        ) from None


def read_file(system: Any, path: str) -> bytes | None:
    """None only if there is no such file. fsspec's `isfile` says False on any error."""
    with suppress(FileNotFoundError), reading(system, path):
        return bytes(system.cat_file(path))
    return None


@dataclass(frozen=True)
class RunFolder:
    system: Any = field(repr=False)
    path: str

    @classmethod
    def open(cls, location: str) -> "RunFolder":
        folder = cls(*file_system(location))
        if not folder.is_whole:
            raise RefusedError(
                f"{location} has no {MANIFEST}. Name one run's folder: <out>/<audit>/<run id>."
            )
        return folder

    @property
    def location(self) -> str:
        return location_of(self.system, self.path)

    @property
    def run_id(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def made_at(self) -> datetime:
        return datetime.fromisoformat(self.run_id.partition("_")[0])

    @property
    def tag(self) -> str:
        return self.run_id.rpartition("_")[2]

    @property
    def day(self) -> date | None:
        """The day that a recorded audit is about, if it is about one."""
        return date.fromisoformat(self.tag) if self.tag[0].isdigit() else None

    @property
    def is_recorded(self) -> bool:
        return self.tag not in ("trial", "check")

    @property
    def is_whole(self) -> bool:
        return self._manifest_file is not None

    @property
    def is_published(self) -> bool:
        """False for an upload that broke off. A local run appears whole, so it never is one."""
        return is_local(self.system) or self.is_whole

    @property
    def is_readable(self) -> bool:
        """False if its manifest is gone or damaged. Any other error is raised."""
        try:
            return bool(self.manifest)
        except NewerFormatError:
            raise
        except RefusedError:
            return False

    @cached_property
    def _manifest_file(self) -> bytes | None:
        return read_file(self.system, f"{self.path}/{MANIFEST}")

    @cached_property
    def manifest(self) -> Manifest:
        if self._manifest_file is None:
            raise RefusedError(f"The manifest of {self.location} is missing. Restore it.")
        return parse_manifest(self._manifest_file, self.location)

    def file_names(self) -> list[str]:
        with reading(self.system, self.path):
            return [path.removeprefix(f"{self.path}/") for path in self.system.find(self.path)]

    def read(self, name: str) -> bytes:
        with reading(self.system, f"{self.path}/{name}"):
            return bytes(self.system.cat_file(f"{self.path}/{name}"))

    def read_unchanged(self, name: str) -> bytes:
        """A file, refused unless it is the one that the run wrote."""
        content = read_file(self.system, f"{self.path}/{name}") or b""
        if sha256(content) != self.manifest.outputs.get(name):
            raise RefusedError(f"{self.location}/{name} is missing or has changed. Restore it.")
        return content

    def arrow_table(self, name: str) -> pa.Table:
        """A table, as today's format would have it."""
        return upgraded_table(name, self.manifest, self._stored_table)

    def _stored_table(self, name: str) -> pa.Table:
        content = self.read_unchanged(f"{name}.parquet")
        return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)

    def table(self, name: str) -> pd.DataFrame:
        return self.arrow_table(name).to_pandas()

    def tests(self) -> pa.Table:
        """A completed run's tests, as a reader may see them. Status reads thousands of these."""
        return self.arrow_table(TESTS)
