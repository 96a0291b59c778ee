"""Gets at the values inside lists, NumPy, pandas, Polars, Arrow and PyTorch containers.

Nothing is copied where the container already holds one array of numbers in main memory; arrays on
a GPU that get this far are copied to the host. A container's library is loaded already, so it
is never imported. These readers stay because they were timed at 15 to 55 times narwhals' speed.
"""

import contextlib
import datetime
import functools
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from fastmetrics.basics import Array
from fastmetrics.engines.devices import DeviceArray
from fastmetrics.errors import InvalidArgumentError

_PIECE = 2048


class Categories:
    """Rows as `codes` into `values`, which may be unsorted, repeated or unused.

    If `ordered`, the container gave the categories an order, and `values` are in it.
    """

    __slots__ = ("codes", "ordered", "values")

    def __init__(self, values: Array, codes: Array, ordered: bool = False) -> None:
        self.values, self.codes, self.ordered = values, codes, ordered

    def __getitem__(self, rows: slice | Array) -> "Categories":
        return Categories(self.values, self.codes[rows], self.ordered)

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


def host_array(data: Any) -> Array | None:
    """The values of a NumPy array or of a tensor in main memory, and None for anything else."""
    if (kind := data.__class__) is np.ndarray:
        return data
    return _from_tensor(data, "") if _reader(kind) is _from_tensor and data.is_cpu else None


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
        return objects(data)
    if len(data) and hasattr(data[0], "__dlpack__") and not isinstance(data[0], np.ndarray):
        data = [_reader(row.__class__)(row, name) if hasattr(row, "shape") else row for row in data]
    if len(data) and isinstance(data[0], np.ndarray):
        data = [unwrap(row, name) if row.ndim else row for row in map(np.asanyarray, data)]  # masks
    try:
        array = _as_array(data)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths. Give all one length.") from error
    # NumPy would turn numbers among strings into text, and round huge integers among floats.
    inexact = array.dtype.kind == "f" and array.size and max(array.max(), -array.min()) >= 2.0**53
    return np.array(data, object) if array.dtype.kind == "U" or inexact else array


def objects(values: Sequence[object]) -> Array:
    return np.fromiter(values, object, len(values))


def _from_array_protocol(data: Any, name: str) -> Array:
    """JAX arrays come this way, from any device. To NumPy, bfloat16 and its kin are opaque."""
    array = np.asarray(data)
    is_narrow = array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32)
    return array.astype(np.float32) if is_narrow else array


def _from_cupy(data: Any, name: str) -> Array:
    return _from_array_protocol(data.get(), name)


def _from_dlpack(data: Any, name: str) -> Array:
    try:
        return np.from_dlpack(data, device="cpu")
    except TypeError:  # NumPy tries the older protocol only if no device is named
        return np.from_dlpack(data)


def _from_masked(data: Any, name: str) -> Array:
    if np.ma.is_masked(data):
        refuse_missing(name, "masked entries")
    return np.asarray(data)


def _from_tensor(data: Any, name: str) -> Array:
    dtype = data.dtype
    if dtype.itemsize < 4 and dtype.is_floating_point and dtype != sys.modules["torch"].float16:
        data = data.detach().float()  # NumPy has no bfloat16
    # Asking whether `force` is needed costs what it would save, and a refusal ten times more.
    return data.numpy(force=True)


def _in_zone(instants: Array, zone: str, as_datetimes: Callable[[], list[Any]]) -> Array:
    """Distinct UTC instants as times in `zone` that still differ, down to the nanosecond."""
    with contextlib.suppress(ImportError):
        import pandas

        return np.asarray(pandas.DatetimeIndex(instants, tz="UTC").tz_convert(zone), object)
    if (instants != instants.astype("datetime64[us]")).any():
        return instants  # too fine for a datetime
    # Datetimes of one zone compare by the clock, which repeats an hour each autumn.
    return objects([t.astimezone(datetime.timezone(t.utcoffset())) for t in as_datetimes()])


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
        return Categories(to_array(array.categories, name), array.codes, array.ordered)
    is_time = isinstance(array.dtype, (pandas.DatetimeTZDtype, pandas.PeriodDtype))
    is_interval = isinstance(array.dtype, pandas.IntervalDtype)
    if not (is_time or is_interval or hasattr(array.dtype, "numpy_dtype")):
        return np.asarray(array)
    if array.isna().any():
        refuse_missing(name, str(array.dtype.na_value).replace("<NA>", "pd.NA"))
    if is_time:
        codes, distinct = array.factorize()
    elif is_interval:  # their own `factorize` makes an object of every row
        (left, lefts), (right, rights) = array.left.factorize(), array.right.factorize()
        codes, pairs = pandas.factorize(left * len(rights) + right)
        ends = lefts[pairs // len(rights)], rights[pairs % len(rights)]
        distinct = array.from_arrays(*ends, array.closed)
    else:
        return array.to_numpy(array.dtype.numpy_dtype)
    return Categories(np.asarray(distinct, object), codes)


def _from_pandas_frame(data: Any, name: str) -> Array:
    if data.shape[1] and all(isinstance(dtype, np.dtype) for dtype in data.dtypes):
        array = data.to_numpy()
        if array.dtype != object:
            return array
    return _stack([column for _, column in data.items()], name)


def _arrow_categories(dictionary: Any, codes: Array, ordered: bool) -> Categories:
    zone = getattr(dictionary.type, "tz", None)
    if zone and not dictionary.null_count:
        return Categories(
            _in_zone(dictionary.to_numpy(), zone, dictionary.to_pylist), codes, ordered
        )
    return Categories(objects(dictionary.to_pylist()), codes, ordered)  # an unused one may be null


def _from_arrow_dictionaries(chunks: list[Any]) -> Categories:
    """Arrow's own union of dictionaries overflows narrow indices, and fails on a null."""
    longest, ordered = max((chunk.dictionary for chunk in chunks), key=len), chunks[0].type.ordered
    codes = [chunk.indices.to_numpy() for chunk in chunks]
    if len(chunks) > 1 and not all(chunk.dictionary.equals(longest) for chunk in chunks):
        own = [longest, *(chunk.dictionary for chunk in chunks)]
        union = sys.modules["pyarrow"].concat_arrays(own).dictionary_encode("encode")
        places = np.split(union.indices.to_numpy(), np.cumsum([len(each) for each in own]))[1:-1]
        codes = [place[each] for place, each in zip(places, codes, strict=True)]
        # There is one order only if a dictionary has every value, and the rest agree with it.
        ordered = ordered and len(union.dictionary) == len(longest)
        ordered = ordered and all((np.diff(place) > 0).all() for place in places)
        longest = union.dictionary
    return _arrow_categories(longest, np.concatenate(codes) if codes[1:] else codes[0], ordered)


def _from_arrow(data: Any, name: str) -> Column:
    arrow = sys.modules["pyarrow"]
    if data.null_count:
        refuse_missing(name, "nulls")
    is_text = data.type in (arrow.string(), arrow.large_string(), arrow.string_view())
    if is_text or getattr(data.type, "tz", None):
        data = data.dictionary_encode()
    if arrow.types.is_dictionary(data.type):
        chunks = getattr(data, "chunks", [data]) or [arrow.nulls(0, data.type)]
        return _from_arrow_dictionaries(chunks)
    if isinstance(data, arrow.ChunkedArray):
        data = data.chunk(0) if data.num_chunks == 1 else data.combine_chunks()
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
    if dtype.is_numeric():
        return data.to_numpy()
    if zone := getattr(dtype, "time_zone", None):
        distinct = data.unique().sort()
        codes = distinct.search_sorted(data).to_numpy()
        return Categories(_in_zone(distinct.to_numpy(), zone, distinct.to_list), codes)
    if dtype not in (polars.String, polars.Categorical, polars.Enum):
        return data.to_numpy()
    if not (ordered := dtype == polars.Enum):
        data = data.cast(polars.Enum(data.unique().cast(polars.String)))
    values = objects(data.dtype.categories.to_list())
    return Categories(values, data.to_physical().to_numpy(), ordered)


def _from_polars_frame(data: Any, name: str) -> Array:
    columns = data.get_columns()
    if len(data) > 2**15 and len(set(data.dtypes)) == 1:
        is_plain = columns[0].dtype.is_float() or columns[0].dtype.is_integer()
        if is_plain and not any(column.null_count() for column in columns):
            return data.to_numpy()  # copies on Polars' threads, or not at all
    return _stack(columns, name)


def _from_arrow_table(data: Any, name: str) -> Array:
    return _stack(data.columns, name)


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
    if issubclass(kind, DeviceArray):
        return lambda data, _: data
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
