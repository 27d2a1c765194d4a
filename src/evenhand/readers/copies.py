"""Noticing that a source holds the same people twice."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from evenhand.errors import RefusedError
from evenhand.readers.files import File
from evenhand.readers.parts import Part, refusing_damage

_ALIKE_BY_CHANCE = 10  # Files of fewer rows can be identical and hold different people.
_EXTENSIONS = re.compile(
    r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|feather|arrow|orc|xlsx?|ods|z?sav|dta|sas7bdat|xpt"
    r"|gz|bz2|xz|zst|zip|bak|old|orig))+$",
    re.IGNORECASE,
)
_COPY_MARK = re.compile(r"([ _-]+copy)?( ?\(\d+\))?$", re.IGNORECASE)


def refuse_copies(starts: Mapping[File, int], parts: Sequence[Part]) -> None:
    """Refuse one content under two names, packed or not, and one name in two formats.

    `starts` has a hash of each file's first bytes, so that only suspects are read further.
    """
    parts_of = defaultdict(list)
    for part in parts:
        parts_of[part.name].append(part)

    def rows(file: File) -> int:
        return sum(len(batch) for part in parts_of[file.name] for batch in part.batches())

    for suspects in _alike(starts, starts.__getitem__):
        for same in _alike(suspects, _content):
            named_alike = next(_alike(same, lambda file: _COPY_MARK.sub("", _stem(file))), None)
            if rows(same[0]) >= (1 if named_alike else _ALIKE_BY_CHANCE):
                raise _twice(named_alike or same, "hold the same rows")
    for suspects in _alike(starts, _stem):
        for same in _alike(suspects, rows):
            if rows(same[0]):
                raise _twice(same, "seem to be one table, since they have equally many rows")


def _alike(files: Iterable[File], key: Callable[[File], Hashable]) -> Iterator[list[File]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return (group for group in groups.values() if len(group) > 1)


def _stem(file: File) -> str:
    return _EXTENSIONS.sub("", file.name)


def _content(file: File) -> bytes:
    digest = hashlib.sha256()
    with refusing_damage(file.name), file.unpacked() as stream:
        while chunk := stream.read(2**18):
            digest.update(chunk)
    return digest.digest()


def _twice(files: Sequence[File], evidence: str) -> RefusedError:
    return RefusedError(
        f"{files[0].name} and {files[1].name} {evidence}, so their people would count twice. "
        "Remove one, or choose the files with a glob such as *.csv."
    )
