"""int4 and int48 are narrower than the numpy types that carry them, so a run first checks the range of such inputs."""

from tosa_jit.dtypes import DType
from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.expr import load
from tosa_jit.graph.plan.records import Plan
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.runtime.status import INPUT_RANGE


def with_range_checks(plan: Plan) -> Plan:
    writer = Writer()
    for value, view in plan.inputs:
        if value.dtype in (DType.INT4, DType.INT48):
            name, top = f"input '{value.name}'", value.dtype.limits[1]
            writer.sources, check = (f"the check of {name}",), Check(name, INPUT_RANGE, value.type)
            elements = load(view.reshape(view.size)).require_between(-top - 1, top, check)
            writer.reduce(elements, (view.size,), 0, "or")  # a map would have to store as much as it reads
    return plan._replace(main=(*writer.main, *plan.main))
