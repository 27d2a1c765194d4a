"""Opening files, each with the reader that its first bytes call for, whatever its name."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from itertools import chain
from typing import NamedTuple

import numpy as np
from pandas.util import hash_pandas_object

from evenhand.errors import RefusedError
from evenhand.readers.files import File, hashed
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import SMALL_BYTES, Part, refusing_damage
from evenhand.readers.text import HEAD_BYTES, find_encoding

_READERS = {
    rb"PAR[1E][\x00-\x1f]": "columnar",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"ARROW1\0\0|\xff{4}|ORC[\x00-\x08\x0b\x0e-\x1f]|ORC\n[\x00-\x1f]|ORC.{0,40}\0": "columnar",
    rb"\$FL[23]|<stata_dta>|[h-s][\x01\x02]\x01": "stats_packages",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "stats_packages",
    rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?((//|```)[^\n]*\n)?[\s\0[]*\{[\s\0]*[\"}]": "json_lines",
}
_UNREAD = {
    rb"RD[ABX][23]\n|[XB]\n\0*[\x02\x03]\0": "an R data file",
    rb"Obj\x01": "an Avro file",
    rb"FEA1": "a Feather file of version 1",
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy file",
    rb"\0\x01\0\0Standard (Jet|ACE) DB": "an Access database",
    rb".{40}ASCII SPSS PORT FILE": "an SPSS portable file",
    rb"%PDF-": "a PDF document",
}

_ALIKE_BY_CHANCE = 10  # Files of fewer rows can be identical and hold different people.
_EXTENSIONS = re.compile(
    r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|feather|arrow|orc|xlsx?|ods|z?sav|dta|sas7bdat|xpt"
    r"|gz|bz2|xz|zst|zip|bak|old|orig))+$",
    re.IGNORECASE,
)
_COPY_MARK = re.compile(r"([ _-]+copy)?( ?\(\d+\))?$", re.IGNORECASE)


class _Opened(NamedTuple):
    parts: list[Part]
    start_hash: int
    lines_hash: int | None
    """Of a text file, what the order of its lines does not change: their hash, or else its size."""
    accents: frozenset[str]
    """The characters beyond ASCII at the start of a text file."""
    encoding_is_guessed: bool


def open_files(
    files: Sequence[File], wanted: Sequence[str] | None, options: ReadOptions, keep_rest: bool
) -> list[Part]:
    """The parts of the files, none of which may hold the same people as another."""
    with ThreadPoolExecutor(1 if files[0].is_local else 16) as pool:
        opened = list(pool.map(partial(_open_file, wanted, options, keep_rest), files))
    certain = frozenset().union(*(o.accents for o in opened if not o.encoding_is_guessed))
    for each in opened:  # A wrong guess would spell a group otherwise, and make two of it.
        if certain and not each.accents <= certain:
            raise RefusedError(
                f"{each.parts[0].name} is not Unicode, as other files are, so its labels may not "
                "match theirs. Set `encoding:` to the one that it is in, such as cp1252 or cp1250."
            )
    _refuse_copies(by_file := dict(zip(files, opened, strict=True)))
    _refuse_reordered(by_file)
    return [part for each in opened for part in each.parts]


def _open_file(
    wanted: Sequence[str] | None, options: ReadOptions, keep_rest: bool, file: File
) -> _Opened:
    with refusing_damage(file.name):
        with file.unpacked() as stream:
            start = stream.read(HEAD_BYTES)
        reader = _reader_name(start[:256], file.name)
        if keep_rest and reader == "json_lines":  # Its keys are sought only until these are found.
            wanted = None
        parts: list[Part] = import_module(f"evenhand.readers.{reader}").parts(file, wanted, options)
    partition = {key: value for key, value in file.partition.items() if key not in parts[0].header}
    parts = [replace(part, partition=partition, is_small=file.size < SMALL_BYTES) for part in parts]
    if reader not in {"delimited", "json_lines"}:
        return _Opened(parts, hash(start), None, frozenset(), False)
    lines = sum(map(hash, start.splitlines())) if len(start) < HEAD_BYTES else file.size
    if options.encoding or start.isascii():
        return _Opened(parts, hash(start), lines, frozenset(), False)
    encoding = find_encoding(start, None, file)
    accents = frozenset(c for c in set(start.decode(encoding, "ignore")) if not c.isascii())
    return _Opened(parts, hash(start), lines, accents, encoding == "cp1252")


def _reader_name(start: bytes, name: str) -> str:
    """The module whose `parts` reads a file that begins with `start`."""
    if re.match(rb"(?s)SQLite format 3|.{8}DUCK..\0", start):
        raise RefusedError(f"{name} is a database. Choose its rows with `query:`.")
    for magic, kind in _UNREAD.items():
        if re.match(magic, start, re.DOTALL):
            raise RefusedError(
                f"{name} is {kind}, which evenhand does not read. Save it as CSV or Parquet."
            )
    return next(
        (r for magic, r in _READERS.items() if re.match(magic, start, re.DOTALL)), "delimited"
    )


def _refuse_copies(files: Mapping[File, _Opened]) -> None:
    """Refuse one content under two names, packed or not, and one name in two formats."""

    def rows(file: File) -> int:
        return sum(len(batch) for part in files[file].parts for batch in part.batches())

    for suspects in _alike(files, lambda file: files[file].start_hash):
        for same in _alike(suspects, _content):
            named_alike = next(_alike(same, _original), None)
            if rows(same[0]) >= (1 if named_alike else _ALIKE_BY_CHANCE):
                raise _twice(named_alike or same, "hold the same rows")
    for suspects in _alike(files, _stem):
        for same in _alike(suspects, rows):
            if rows(same[0]):
                raise _twice(same, "seem to be one table, since they have equally many rows")


def _refuse_reordered(files: Mapping[File, _Opened]) -> None:
    """In another order, rows can be alike by chance, unless most of them differ from each other."""

    @cache
    def contents(file: File) -> tuple[int, int, int]:
        whole = (
            replace(p, places={str(n): n for n in range(len(p.header))}) for p in files[file].parts
        )
        frames = (batch.to_pandas().astype(str) for part in whole for batch in part.batches())
        hashes = np.concatenate(
            [np.zeros(0, np.uint64), *(hash_pandas_object(f, False) for f in frames)]
        )
        return int(hashes.sum()), len(hashes), len(np.unique(hashes))

    by_size = _alike(files, lambda file: files[file].lines_hash or file)
    for suspects in chain(_alike(files, _original), *(_alike(each, _byte_sum) for each in by_size)):
        for same in _alike(suspects, contents):
            _, rows, distinct = contents(same[0])
            if rows >= _ALIKE_BY_CHANCE and (
                distinct >= max(_ALIKE_BY_CHANCE, rows / 2) or any(_alike(same, _original))
            ):
                raise _twice(same, "hold the same rows")


def _byte_sum(file: File) -> int:
    """It tells shards of one size apart far sooner than their rows do."""
    with refusing_damage(file.name), file.unpacked() as stream:
        chunks = iter(lambda: stream.read(2**20), b"")
        return sum(int(np.frombuffer(chunk, np.uint8).sum()) for chunk in chunks)


def _original(file: File) -> str:
    return _COPY_MARK.sub("", _stem(file))


def _alike(files: Iterable[File], key: Callable[[File], Hashable]) -> Iterator[list[File]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return (group for group in groups.values() if len(group) > 1)


def _stem(file: File) -> str:
    return _EXTENSIONS.sub("", file.name)


def _content(file: File) -> str:
    with refusing_damage(file.name), file.unpacked() as stream:
        return hashed(stream)[1]


def _twice(files: Sequence[File], evidence: str) -> RefusedError:
    return RefusedError(
        f"{files[0].name} and {files[1].name} {evidence}, so their people would count twice. "
        "Remove one, or choose the files with a glob such as *.csv."
    )
