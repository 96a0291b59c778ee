"""Gets at the values inside lists, NumPy, pandas, Polars, Arrow and PyTorch containers.

Nothing is copied where the container already holds one array of numbers in main memory; arrays on
a GPU are copied to the host. A container's library is loaded already, so none is imported.
"""

import contextlib
import functools
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from fastmetrics.engines.cpu.kernels.jit import Array
from fastmetrics.errors import InvalidArgumentError

_PIECE = 2048


class Categories:
    """Rows as `codes` into `values`, which may be unsorted, repeated or unused."""

    __slots__ = ("codes", "values")

    def __init__(self, values: Array, codes: Array) -> None:
        self.values, self.codes = values, codes

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def ndim(self) -> int:
        return 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def expand(self) -> Array:
        return self.values.take(self.codes)


Column = Array | Categories


def refuse_missing(name: str, form: str) -> NoReturn:
    raise ValueError(f"{name} has missing values ({form}). Drop or fill those rows first.")


def is_sparse(data: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def unwrap(data: Any, name: str) -> Column:
    """The values in any supported container. String and categorical columns stay as codes."""
    kind: Any = type(data)
    column = data if kind is np.ndarray or kind is Categories else _reader(kind)(data, name)
    if kind is np.ndarray and data.dtype.kind == "V":
        column = _from_array_protocol(column, name)
    if column.ndim == 0:
        raise InvalidArgumentError(f"{name} is the single value {data!r}. Pass an array of rows.")
    return column


def to_array(data: Any, name: str) -> Array:
    column = unwrap(data, name)
    return column.expand() if isinstance(column, Categories) else column


def _packed(data: list[Any], kind: type) -> Array:
    """A list of numbers that are all of one Python `kind`. Each piece stays in the cache."""
    array = np.empty(len(data), np.float64 if kind is float else np.int64)
    for low in range(0, len(data), _PIECE):
        piece = data[low : low + _PIECE]
        # Any other kind of element fails to add, or changes the type of the sum.
        if type(sum(piece)) is not kind:
            raise TypeError
        packed = struct.Struct(f"{len(piece)}{array.dtype.char}").pack(*piece)
        array[low : low + _PIECE] = np.frombuffer(packed, array.dtype)
    return array


def _as_array(data: Any) -> Array:
    """`np.asarray`, but quicker on a long list of Python floats or of Python integers."""
    if type(data) is list and len(data) > _PIECE and type(data[0]) in (float, int):
        mixed = contextlib.suppress(TypeError, ValueError, OverflowError, struct.error)
        with mixed, np.errstate(all="ignore"):
            return _packed(data, type(data[0]))
    return np.asarray(data)


def _from_sequence(data: Any, name: str) -> Array:
    if len(data) and isinstance(data[0], str):
        return np.fromiter(data, object, len(data))
    if len(data) and isinstance(data[0], np.ndarray):
        data = [unwrap(row, name) if row.ndim else row for row in map(np.asanyarray, data)]  # masks
    try:
        array = _as_array(data)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths. Give all one length.") from error
    # NumPy would turn numbers among strings into text, and round huge integers among floats.
    inexact = array.dtype.kind == "f" and array.size and max(array.max(), -array.min()) >= 2.0**53
    return np.array(data, object) if array.dtype.kind == "U" or inexact else array


def _widened(values: Array, rounding: float) -> Array:
    """float32 that remembers how coarsely its values were rounded."""
    return values.view(np.dtype(np.float32, metadata={"rounding": rounding}))


def _from_array_protocol(data: Any, name: str) -> Array:
    """JAX arrays come this way, from any device."""
    array = np.asarray(data)
    is_bfloat16 = array.dtype.kind == "V" and array.dtype.name == "bfloat16"
    return _widened(array.astype(np.float32), 2.0**-7) if is_bfloat16 else array


def _from_cupy(data: Any, name: str) -> Array:
    return _from_array_protocol(data.get(), name)


def _from_dlpack(data: Any, name: str) -> Array:
    return np.from_dlpack(data, device="cpu")


def _from_masked(data: Any, name: str) -> Array:
    if np.ma.is_masked(data):
        refuse_missing(name, "masked entries")
    return np.asarray(data)


def _from_tensor(data: Any, name: str) -> Array:
    torch = sys.modules["torch"]
    if data.is_floating_point() and data.element_size() < 4 and data.dtype != torch.float16:
        # NumPy has no bfloat16.
        return _widened(data.detach().float().numpy(force=True), torch.finfo(data.dtype).eps)
    return data.numpy(force=True)


def _stack(columns: Sequence[Any], name: str) -> Array:
    arrays = [to_array(column, name) for column in columns]
    return np.stack(arrays).T if arrays else np.empty((0, 0))


def _from_pandas(data: Any, name: str) -> Column:
    if isinstance(data.dtype, np.dtype):
        return np.asarray(getattr(data, "values", data))
    pandas, array = sys.modules["pandas"], getattr(data, "array", data)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__(), name)
    if isinstance(array, pandas.Categorical):
        if len(array) and array.codes.min() < 0:
            refuse_missing(name, "NaN")
        return Categories(to_array(array.categories, name), array.codes)
    if not hasattr(array.dtype, "numpy_dtype"):
        return np.asarray(array)
    if array.isna().any():
        refuse_missing(name, "pd.NA")
    return array.to_numpy(array.dtype.numpy_dtype)


def _from_pandas_frame(data: Any, name: str) -> Array:
    if data.shape[1] and all(isinstance(dtype, np.dtype) for dtype in data.dtypes):
        array = data.to_numpy()
        if array.dtype != object:
            return array
    return _stack([column for _, column in data.items()], name)


def _from_arrow(data: Any, name: str) -> Column:
    arrow = sys.modules["pyarrow"]
    if data.null_count:
        refuse_missing(name, "nulls")
    if data.type in (arrow.string(), arrow.large_string(), arrow.string_view()):
        data = data.dictionary_encode()
    if isinstance(data, arrow.ChunkedArray):
        data = data.chunk(0) if data.num_chunks == 1 else data.combine_chunks()
    if arrow.types.is_dictionary(data.type):
        values = np.array(data.dictionary.to_pylist(), object)  # an unused one may be null
        return Categories(values, data.indices.to_numpy())
    if arrow.types.is_fixed_size_list(data.type):
        return to_array(data.flatten(), name).reshape(len(data), data.type.list_size)
    if arrow.types.is_boolean(data.type) and len(data):
        bits = np.unpackbits(np.frombuffer(data.buffers()[1], np.uint8), bitorder="little")
        return bits[data.offset : data.offset + len(data)].view(bool)
    return data.to_numpy(zero_copy_only=False)


def _from_polars(data: Any, name: str) -> Column:
    polars, dtype = sys.modules["polars"], data.dtype
    if data.null_count():
        refuse_missing(name, "nulls")
    if dtype.is_numeric() or dtype not in (polars.String, polars.Categorical, polars.Enum):
        return data.to_numpy()
    if dtype != polars.Enum:
        data = data.cast(polars.Enum(data.unique().cast(polars.String)))
    values = np.array(data.dtype.categories.to_list(), object)
    return Categories(values, data.to_physical().to_numpy())


def _from_polars_frame(data: Any, name: str) -> Array:
    columns = data.get_columns()
    if len(data) > 2**15 and len(set(data.dtypes)) == 1:
        is_plain = columns[0].dtype.is_float() or columns[0].dtype.is_integer()
        if is_plain and not any(column.null_count() for column in columns):
            return data.to_numpy()  # copies on Polars' threads, or not at all
    return _stack(columns, name)


def _from_arrow_table(data: Any, name: str) -> Array:
    return _stack(data.columns, name)


def frame_columns(data: Any) -> list[Any] | None:
    """A table's columns, each in its own type; None for anything else."""
    kind: Any = type(data)
    reader = _reader(kind)
    if reader is _from_pandas_frame:
        return [column for _, column in data.items()]
    if reader is _from_polars_frame:
        return data.get_columns()
    return data.columns if reader is _from_arrow_table else None


def _refuse(data: Any, name: str) -> NoReturn:
    remedy = "Call its .toarray()." if is_sparse(data) else "Pass an array, a list or a column."
    raise InvalidArgumentError(f"{name} can't be a {type(data).__name__} here. {remedy}")


_Reader = Callable[[Any, str], Column]
_READERS: list[tuple[str, tuple[str, ...], _Reader]] = [
    ("numpy.ma", ("MaskedArray",), _from_masked),
    ("pandas", ("Series", "Index"), _from_pandas),
    ("pandas.api.extensions", ("ExtensionArray",), _from_pandas),
    ("pandas", ("DataFrame",), _from_pandas_frame),
    ("polars", ("Series",), _from_polars),
    ("polars", ("DataFrame",), _from_polars_frame),
    ("pyarrow", ("Array", "ChunkedArray"), _from_arrow),
    ("pyarrow", ("Table", "RecordBatch"), _from_arrow_table),
    ("torch", ("Tensor",), _from_tensor),
    ("cupy", ("ndarray",), _from_cupy),
    ("scipy.sparse", ("sparray", "spmatrix"), _refuse),
]


@functools.cache
def _reader(kind: type) -> _Reader:
    for module_name, class_names, reader in _READERS:
        module = sys.modules.get(module_name)
        if module and issubclass(kind, tuple(getattr(module, each) for each in class_names)):
            return reader
    if hasattr(kind, "__array__"):
        return _from_array_protocol
    if hasattr(kind, "__dlpack__"):
        return _from_dlpack
    indexable = hasattr(kind, "__len__") and hasattr(kind, "__getitem__")
    return _from_sequence if indexable and not issubclass(kind, (str, bytes, Mapping)) else _refuse
