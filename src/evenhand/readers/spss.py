"""SPSS system files. Batches hold the codes, and user-missing codes are empty."""

from collections.abc import Sequence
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


def parts(file: File, wanted: Sequence[str] | None, options: ReadOptions) -> list[Part]:
    """The file as one part, with its value labels."""
    _, metadata = _load(file, options.encoding, metadataonly=True, user_missing=True)
    header = tuple(metadata.column_names)
    value_labels = {
        name: {
            label_text(code) or "": label_text(label) or label_text(code) or ""
            for code, label in labels.items()
            if not _is_missing(code, metadata.missing_ranges.get(name, ()))
        }
        for name, labels in metadata.variable_value_labels.items()
    }
    return [Part(file.name, header, partial(_read, file, options.encoding, header), value_labels)]


def _is_missing(code: Any, ranges: Sequence[dict[str, Any]]) -> bool:
    return any(span["lo"] <= code <= span["hi"] for span in ranges)


def _read(
    file: File, encoding: str | None, header: Sequence[str], places: Sequence[int]
) -> list[pa.Table]:
    names = [header[place] for place in places]
    columns, _ = _load(file, encoding, usecols=names)
    return [pa.table({name: cells_to_array(columns[name]) for name in names})]


def _load(file: File, encoding: str | None, **choices: Any) -> Any:
    damage = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError)
    with file.unpacked() as stream, refusing_damage(file.name, *damage):
        try:
            return pyreadstat.read_sav(
                BytesIO(stream.read()), encoding=encoding, output_format="dict", **choices
            )
        except (pyreadstat.ReadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                raise RefusedError(
                    f"The text in {file.name} cannot be decoded. Set `encoding:` to the one that "
                    "it was saved in, such as cp1252."
                ) from None
            raise
