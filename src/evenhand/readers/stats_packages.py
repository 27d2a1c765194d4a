"""The files of SPSS, Stata and SAS. Batches hold the codes, and user-missing codes are empty."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from typing import Any

import pyarrow as pa
import pyreadstat

from evenhand.errors import RefusedError
from evenhand.labels import label_text
from evenhand.readers.files import File
from evenhand.readers.options import ReadOptions
from evenhand.readers.parts import Part, cells_to_array, refusing_damage

_READERS: dict[bytes, Callable[..., Any]] = {
    b"$": pyreadstat.read_sav,
    b"\0": pyreadstat.read_sas7bdat,
    b"H": pyreadstat.read_xport,
}
# pyreadstat knows few of the formats that mark a number as seconds, or as days, since an origin.
_TIME_FORMAT = re.compile(
    r"%-?t[cC]|NLDATM|DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|EURDFDT|YMDHMS"
    r"|(E|B|IS)8601(D[NTXZ]|LX)"
)
_DAY_FORMAT = re.compile(
    r"%-?t?d|NLDATE|[AEJS]?DATE|DDMMYY|MMDDYY|YYMM|YYDDMM|MMYY|MONYY|YYMON|YYQ|WEEKDAT|WORDDAT"
    r"|JULIAN|EURDF(D[DE]|W[DK]X|MY)|(E|B|IS)8601DA"
)


def parts(file: File, wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    """The file as one part, with its labels."""
    _, metadata = _load(file, options.encoding, metadataonly=True)
    header = tuple(metadata.column_names)
    value_labels = {
        name: {
            label_text(code) or "": label_text(label) or label_text(code) or ""
            for code, label in labels.items()
            if not any(r["lo"] <= code <= r["hi"] for r in metadata.missing_ranges.get(name, ()))
        }
        for name, labels in metadata.variable_value_labels.items()
    }
    column_labels = {name: text for name, text in metadata.column_names_to_labels.items() if text}
    formats = set(filter(None, metadata.original_variable_types.values()))
    times = set(filter(_TIME_FORMAT.match, formats))
    days = list(filter(_DAY_FORMAT.match, formats - times))
    read = partial(
        _read,
        file,
        options.encoding,
        header,
        extra_datetime_formats=[*times],
        extra_date_formats=days,
    )
    return [Part(file.name, header, read, value_labels, column_labels=column_labels)]


def _read(
    file: File, encoding: str | None, header: Sequence[str], places: Sequence[int], **formats: Any
) -> list[pa.Table]:
    names = [header[place] for place in places]
    cells, metadata = _load(file, encoding, usecols=names, **formats)
    columns = {name: cells_to_array(cells[name]) for name in names}
    for name, column in columns.items():  # Stata's usual 0.7 has 32 bits, and is not 0.699999988.
        if metadata.readstat_variable_types[name] == "float" and column.type == pa.float64():
            columns[name] = column.cast(pa.float32())
    return [pa.table(columns)]


def _load(file: File, encoding: str | None, **choices: Any) -> Any:
    # What pyreadstat raises for a damaged file differs from release to release.
    with file.unpacked() as stream, refusing_damage(file.name, Exception):
        content = stream.read()
        read = _READERS.get(content[:1], pyreadstat.read_dta)
        if read is pyreadstat.read_sav and "metadataonly" in choices:
            choices["user_missing"] = True  # Only then does it give the missing codes.
        try:
            return read(BytesIO(content), encoding=encoding, output_format="dict", **choices)
        except (pyreadstat.ReadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                raise RefusedError(
                    f"The text in {file.name} cannot be decoded. Set `encoding:` to the one that "
                    "it was saved in, such as cp1252."
                ) from None
            raise
