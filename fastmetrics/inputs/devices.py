"""Finds the inputs that an engine can score where they lie, on a GPU."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from fastmetrics.engines import devices
from fastmetrics.engines.devices import DeviceArray, HostOnlyError
from fastmetrics.inputs.containers import Categories, is_sparse, unwrap
from fastmetrics.inputs.frames import frame_columns, require_one_order
from fastmetrics.inputs.groups import Grouped, read_groups

_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Placed(NamedTuple):
    """A call's inputs as `DeviceArray`, all on the device of the predictions."""

    y_true: Any
    models: dict[Any, Any]
    sample_weight: Any
    by: Any

    @property
    def engine(self) -> Any:
        return self.y_true.engine

    def working(self) -> Any:
        return self.engine.working_on(self.y_true.device)


def _moved(data: Any, name: str, like: Any) -> Any:
    if data is None:
        return None
    if not devices.is_on_gpu(data):
        is_plain = not is_sparse(data) and not frame_columns(data)
        if not is_plain or isinstance(data := unwrap(data, name), Categories):
            raise HostOnlyError
    return like.engine.wrapped(data, like.device)


def _moved_keys(by: Any, truth: Any) -> Any:
    """Keys of any type that name each sample are read on the host, and only their codes move."""
    if (
        by is None
        or devices.is_on_gpu(by)
        or (truth.ndim > 1 and getattr(by, "shape", None) == truth.shape)
    ):
        return _moved(by, "by", truth)
    keys, groups = read_groups(by, len(truth), "by")
    return Grouped(keys, _moved(groups.codes, "by", truth))


def placed(
    y_true: Any, models: Mapping[Any, Any], sample_weight: Any = None, by: Any = None
) -> Placed | None:
    """None unless the predictions are on a GPU that the engine can use, and the rest can move."""
    if (
        not all(map(devices.is_on_gpu, models.values()))
        or (engine := devices.cuda_engine()) is None
    ):
        return None
    try:
        like: DeviceArray = engine.wrapped(next(iter(models.values())))
        if not engine.is_usable(like.device) or not like.ndim or not like.size:
            return None
        if sample_weight is not None or by is not None:
            require_one_order({"y_true": y_true, "by": by, "sample_weight": sample_weight})
        with engine.working_on(like.device):
            truth = _moved(y_true, "y_true", like)
            if truth is None or not truth.ndim or not truth.size:
                return None
            first, *others = models
            own = {first: like, **{name: _moved(models[name], "y_pred", like) for name in others}}
            return Placed(
                truth, own, _moved(sample_weight, "sample_weight", like), _moved_keys(by, truth)
            )
    except (HostOnlyError, ValueError):
        return None


def tried_on_device(work: Callable[[Placed], _Result], *inputs: Any) -> _Result | None:
    """`work` on `placed`'s arguments, or None if that is for the host to do."""
    if (found := placed(*inputs)) is None:
        return None
    try:
        with found.working():
            return work(found)
    except HostOnlyError:
        return None


def also_on_devices(function: _Function) -> _Function:
    """For a plain function of `y_true` and `y_pred` that opens a `Batch` itself, with no plan."""

    @functools.wraps(function)
    def anywhere(*data: Any, **options: Any) -> Any:
        def work(own: Placed) -> Any:
            return function(
                own.y_true, own.models[None], **options | {"sample_weight": own.sample_weight}
            )

        is_on_gpu = len(data) == 2 and devices.is_on_gpu(data[1])
        found = is_on_gpu and tried_on_device(
            work, data[0], {None: data[1]}, options.get("sample_weight")
        )
        return function(*data, **options) if found is None or found is False else found

    return cast(_Function, anywhere)
