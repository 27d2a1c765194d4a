"""Reading one run's folder."""

import re
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import Any

import fsspec
import pandas as pd

from evenhand.errors import RefusedError
from evenhand.store.manifest import MANIFEST, Manifest, parse_manifest, sha256
from evenhand.store.tables import from_parquet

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
    return path if "file" in system.protocol else str(system.unstrip_protocol(path))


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
        return bool(self.system.isfile(f"{self.path}/{MANIFEST}"))

    @cached_property
    def manifest(self) -> Manifest:
        return parse_manifest(self.read(MANIFEST), self.location)

    def file_names(self) -> list[str]:
        return [path.removeprefix(f"{self.path}/") for path in self.system.find(self.path)]

    def read(self, name: str) -> bytes:
        return bytes(self.system.cat_file(f"{self.path}/{name}"))

    def read_unchanged(self, name: str) -> bytes:
        """A file, refused unless it is the one that the run wrote."""
        try:
            content = self.read(name)
        except FileNotFoundError:
            content = b""
        if sha256(content) != self.manifest.outputs.get(name):
            raise RefusedError(f"{self.location}/{name} is missing or has changed. Restore it.")
        return content

    def table(self, name: str) -> pd.DataFrame:
        return from_parquet(self.read_unchanged(f"{name}.parquet")).to_pandas()
