"""Descriptions as entries of `meta.data_gen.tensors` in a test's `desc.json`.

The entries follow Arm's schema, but name our generators: Arm's give other data for the same parameters.
"""

import math
from collections.abc import Sequence
from typing import Any

from tosa_jit.datagen.descriptions import Bits, Choice, Constant, Fixed, FullRange, Random, Runs, Special
from tosa_jit.datagen.dot_product import DotProduct
from tosa_jit.datagen.lazy import Lazy
from tosa_jit.errors import InputError

PREFIX = "TOSA_JIT_"


def to_metadata(data: Lazy, op: str, position: int, *, constant: bool = False) -> dict[str, Any]:
    """Describe `data`, which is operand `position` of operator `op`."""
    info: dict[str, Any]
    match data:
        case Random():
            name = "RANDOM_MAGNITUDE" if data.every_magnitude else "RANDOM"
            info = {"pseudo_random_info": _range_info(data)}
        case Special():
            name, info = "SPECIAL", {"special_info": {"rng_seed": data.seed, "start_idx": data.position}}
            if data.low is not None:
                info["pseudo_random_info"] = _range_info(data)
        case FullRange():
            name, info = "FULL_RANGE", {"full_range_info": {"start_val": data.start}}
        case Fixed():
            name, info = "FIXED", _list_info(data.values)
        case Constant():
            name, info = "CONSTANT", _list_info([data.value])
        case Choice():
            name, info = "CHOICE", _list_info(data.values) | {"pseudo_random_info": {"rng_seed": data.seed}}
        case Runs():
            name, info = "RUNS", _list_info(data.values, lengths=list(data.lengths))
        case Bits():
            name, info = "BITS", _list_info(data.codes)
        case DotProduct():
            name, op, position = "DOT_PRODUCT", data.op, data.position
            details = {"s": data.test_set, "ks": data.ks, "out_type": data.output.name, "axis": data.axis}
            details["other_data_type"] = data.input.name
            info = {"dot_product_info": details | ({"kernel": list(data.kernel)} if data.kernel else {})}
        case _:
            raise InputError(f"{type(data).__name__} has no metadata form")
    return {
        "generator": PREFIX + name,
        "data_type": data.element.name,
        "shape": list(data.shape),
        "input_type": "CONSTANT" if constant else "VARIABLE",
        "op": op,
        "input_pos": position,
        **info,
    }


def _range_info(data: Random | Special) -> dict[str, Any]:
    return {"rng_seed": data.seed, "range": [str(data.low), str(data.high)]}


def _list_info(values: Sequence[float], **more: Any) -> dict[str, Any]:
    return {"fixed_data_info": {"data": [_json_number(value) for value in values], **more}}


def _json_number(value: float) -> float | str:
    if isinstance(value, int):
        return int(value)  # also of a bool
    return value if math.isfinite(value) else str(value)


def from_metadata(entry: dict[str, Any]) -> Lazy:
    """The inverse of `to_metadata`."""
    try:
        return _read(entry)
    except KeyError as error:
        raise InputError(f"the data description has no {error}") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the data description is malformed: {error}") from None


def _read(entry: dict[str, Any]) -> Lazy:
    generator, tensor = entry["generator"], (entry["shape"], entry["data_type"])
    low, high = entry.get("pseudo_random_info", {}).get("range", (None, None))
    match generator.removeprefix(PREFIX) if generator.startswith(PREFIX) else None:
        case "RANDOM" | "RANDOM_MAGNITUDE" as name:
            return Random(*tensor, entry["pseudo_random_info"]["rng_seed"], low, high, every_magnitude=name != "RANDOM")
        case "SPECIAL":
            return Special(*tensor, entry["special_info"]["rng_seed"], entry["special_info"]["start_idx"], low, high)
        case "FULL_RANGE":
            return FullRange(*tensor, entry["full_range_info"]["start_val"])
        case "FIXED":
            return Fixed(*tensor, entry["fixed_data_info"]["data"])
        case "CONSTANT":
            (value,) = entry["fixed_data_info"]["data"]
            return Constant(*tensor, value)
        case "CHOICE":
            return Choice(*tensor, entry["fixed_data_info"]["data"], entry["pseudo_random_info"]["rng_seed"])
        case "RUNS":
            return Runs(*tensor, entry["fixed_data_info"]["data"], entry["fixed_data_info"]["lengths"])
        case "BITS":
            return Bits(*tensor, entry["fixed_data_info"]["data"])
        case "DOT_PRODUCT":
            info = entry["dot_product_info"]
            details = info["s"], info["ks"], info["out_type"], info.get("kernel", ()), info.get("axis", 0)
            return DotProduct(*tensor, entry["op"], entry["input_pos"], *details, info.get("other_data_type"))
    raise InputError(f"{generator!r} is not one of tosa_jit's generators")
