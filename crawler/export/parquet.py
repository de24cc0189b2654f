"""Records as a Parquet file, in constant memory."""

import tempfile
from io import BytesIO
from itertools import accumulate
from typing import Any

from arro3.core import Array, DataType, RecordBatch, list_array
from arro3.io import read_ipc_stream, write_ipc_stream, write_parquet

from crawler.export.columns import Columns, as_text
from crawler.export.registry import Export

_NUMBERS = {int: DataType.int64(), float: DataType.float64(), bool: DataType.bool()}
_BATCH_ROWS = 1000
_BATCH_CHARACTERS = 20_000_000
_END_OF_STREAM = 8  # Bytes.


def export(job: Export) -> int:
    """Writes the records as Parquet.

    arro3 reads a stream from a file, but not from Python, so the batches pass through one.
    """
    columns = job.columns()
    path = job.path
    count = 0
    rows = []
    characters = 0
    with tempfile.TemporaryFile(dir=path.parent) as stream:
        for count, record in enumerate(job.records(), 1):  # noqa: B007
            rows.append(row := columns.of(record))
            characters += sum(len(value) for value in row.values() if isinstance(value, str))
            if len(rows) == _BATCH_ROWS or characters > _BATCH_CHARACTERS:
                stream.write(_messages(rows, columns, with_schema=not stream.tell()))
                rows = []
                characters = 0
        stream.write(_messages(rows, columns, with_schema=not stream.tell()))
        stream.seek(0)
        with path.open("wb") as out:
            batches = read_ipc_stream(stream)
            write_parquet(batches, out, compression="zstd(3)", max_row_group_size=5 * _BATCH_ROWS)
    return count


def _messages(rows: list[dict[str, Any]], columns: Columns, with_schema: bool) -> bytes:
    arrays: dict[str, Any] = {
        name: _array([row[name] for row in rows], type_) for name, type_ in columns.types.items()
    }
    write_ipc_stream(RecordBatch.from_pydict(arrays), out := BytesIO(), compression=None)
    data = out.getvalue()
    # A message starts with a marker and its length, of four bytes each.
    start = 0 if with_schema else 8 + int.from_bytes(data[4:8], "little")
    return data[start:-_END_OF_STREAM]


def _array(values: list[Any], type_: type) -> Array:
    if type_ in _NUMBERS:
        return Array(values, _NUMBERS[type_])
    if type_ is not list:
        return Array(list(map(as_text, values)), DataType.string())
    lists = [value or [] for value in values]
    offsets = Array([0, *accumulate(map(len, lists))], DataType.int32())
    return list_array(offsets, Array([text for each in lists for text in each], DataType.string()))
