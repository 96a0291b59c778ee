"""Reads Parquet, Feather and Arrow streams. A struct's fields are columns with dotted names."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.cli.reading.arrays import as_arrow, as_numpy
from fastmetrics.cli.reading.cells import as_hex
from fastmetrics.cli.reading.database import BATCH_ROWS
from fastmetrics.cli.reading.packing import PARQUET, Unpacked

_SPARK_VECTOR = ["type", "size", "indices", "values"]
_Leaf = tuple[str, list[int], pa.Field]  # its name, and its place at each level


def _is_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {field.name for field in kind} == set(_SPARK_VECTOR)


def _leaves(fields: Iterable[pa.Field]) -> Iterator[_Leaf]:
    for index, field in enumerate(fields):
        if pa.types.is_struct(field.type) and not _is_vector(field.type):
            for name, path, leaf in _leaves(field.type):
                yield f"{field.name}.{name}", [index, *path], leaf
        else:
            yield field.name, [index], field


def _dense(vectors: pa.StructArray) -> pa.Array:
    """Spark stores a vector that is mostly zeros as its size, indices and values."""
    _, sizes, indices, values = (pc.struct_field(vectors, name) for name in _SPARK_VECTOR)
    if sizes.null_count == len(sizes) or values.null_count:
        return values
    lengths, is_sparse = as_numpy(pc.list_value_length(values)), as_numpy(sizes.is_valid())
    rows = np.arange(len(values)).repeat(lengths)
    places = np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
    places[is_sparse[rows]] = as_numpy(indices.flatten())
    matrix = np.zeros((len(values), max(pc.max(sizes).as_py(), lengths.max())))
    matrix[rows, places] = as_numpy(values.flatten())
    return pa.FixedSizeListArray.from_arrays(as_arrow(matrix.ravel()), matrix.shape[1])


def _periods(ordinals: pa.Array, frequency: str) -> pa.Array:
    import pandas as pd

    coded = ordinals.dictionary_encode()
    periods = pd.PeriodDtype(frequency).__from_arrow__(coded.dictionary)
    return pa.array([str(each) for each in periods], pa.string()).take(coded.indices)


def _plain(array: pa.Array, field: pa.Field) -> pa.Array:
    """Without the wrappers of pandas and Spark. Arrow knows a period only if pandas is loaded."""
    notes = field.metadata or {}
    name, details = (notes.get(b"ARROW:extension:" + key) for key in (b"name", b"metadata"))
    if isinstance(array.type, pa.BaseExtensionType):
        name, kind, array = array.type.extension_name.encode(), array.type, array.storage
        details = kind.__arrow_ext_serialize__() if name == b"pandas.period" else None
    if name == b"pandas.period":
        return _periods(array, json.loads(details or "")["freq"])
    if name == b"arrow.uuid":
        return as_hex(array)
    return _dense(array) if _is_vector(array.type) else array


class Columnar:
    delimiter = ""

    def __init__(self, file: Unpacked) -> None:
        self._path, self._is_parquet = str(file.input.path), file.container == PARQUET
        self._is_stream = not self._is_parquet and not file.start().startswith(b"ARROW1")
        with pa.OSFile(self._path) as stream:
            opened = self._opened(stream)
            self._schema = opened.schema_arrow if self._is_parquet else opened.schema
        self._leaves = list(_leaves(self._schema))
        self.columns = [name for name, *_ in self._leaves]

    def _opened(self, stream: pa.NativeFile, tops: list[int] | None = None) -> pa.RecordBatchReader:
        if self._is_parquet:
            import pyarrow.parquet as pq

            return pq.ParquetFile(
                stream, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20
            )
        options = pa.ipc.IpcReadOptions(included_fields=tops)
        return (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(
            stream, options=options
        )

    def chunks(self, places: list[int], scored: list[int]) -> Iterator[list[pa.Array]]:
        leaves = [self._leaves[place] for place in places]
        tops = sorted({path[0] for _, path, _ in leaves})
        names = [self._schema[top].name for top in tops]
        with pa.OSFile(self._path) as stream:
            batches = opened = self._opened(stream, tops)
            if self._is_parquet:
                batches = opened.iter_batches(BATCH_ROWS, columns=names)
            elif not self._is_stream:
                batches = map(opened.get_batch, range(opened.num_record_batches))
            for batch in batches:
                batch.validate(full=not self._is_parquet)  # Arrow files are not parsed, but mapped
                columns = []
                for _, (top, *below), field in leaves:
                    array = batch[self._schema[top].name]
                    for index in below:
                        array = array.flatten()[index]
                    columns.append(_plain(array, field))
                yield columns
