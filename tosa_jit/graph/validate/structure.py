"""Walk a graph and its sub-graphs: sound values, each defined once and before its use, then each node's own rules."""

import math
import reprlib
from collections import Counter

import numpy as np

from tosa_jit.blocks import ports
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import BLOCK, DType
from tosa_jit.graph.validate.diagnostic import Diagnostic, broken, mlir_name
from tosa_jit.graph.validate.level import argument_failures, exceeded, rank_failure, tensor_failures
from tosa_jit.graph.validate.node import apply_rules, bind, folded, output_shapes, row_of, with_constants
from tosa_jit.ir import DYNAMIC, UNSIGNED_TYPES, Graph, Node, Value
from tosa_jit.spec import LEVELS, OPERATORS, Level, Operator, Row, Rule
from tosa_jit.spec.features import V1_1
from tosa_jit.spec.view import as_known, data_out_of_range, differ

MAX_DIMENSIONS = 64  # numpy's limit, twice that of any level
VARIABLE_ROWS = {row.types["var_t"]: row for row in OPERATORS["VARIABLE"].stable}

# What is known of a value. The flags of a node's operands are ORed together.
_DYNAMIC, _LARGE, _UNSOUND = 1, 2, 4
_FP64, _SHAPE = DType.FP64, DType.SHAPE  # looking up a member is slow
_DATA = (np.ndarray, Lazy)
_CONSTANTS = {name: OPERATORS[name].stable_signatures for name in ("CONST", "CONST_SHAPE")}


def _findings(op: str) -> list[Rule]:
    from tosa_jit.spec.findings import FINDINGS  # which a run does not wait for

    return FINDINGS.get(op, [])


class Walk:
    """One pass over `graph`. It fills `problems`, or raises the first if `stop` is set.

    `rows` lists the nodes that match a type row. A pass that stops leaves it empty and leaves REQUIRE to the kernels.
    """

    def __init__(self, graph: Graph, level: Level, *, stop: bool) -> None:
        self.level, self.stop, self.variables = level, stop, graph.variables
        self.usual_rank, self.usual_size = level.MAX_RANK, (1 << (level.MAX_LOG2_SIZE - 3)) - 1  # of any element type
        self.problems: list[Diagnostic] = []
        self.rows: list[tuple[Node, Row]] = []
        self._constants: dict[Value, Value] = {}  # the results of shape operators
        self._is_draft = graph.version >= V1_1[:2]
        self._interface(graph)
        self._all_graphs(graph)
        if not stop:
            for value in dict.fromkeys(graph.inputs + graph.outputs):
                if value.dtype is _SHAPE:
                    text = "it is a shape, but a graph takes and gives only tensors"
                    self._report(value, "interface_not_tensor", text)

    def _all_graphs(self, outermost: Graph) -> None:
        """Layer by layer, so that deep, shared or cyclic sub-graphs cost at most their size times the limit."""
        level, seen = self.level, set[Graph]()
        layer: dict[Graph, Node | None] = {outermost: None}
        for depth in range(LEVELS["none"].MAX_NESTING + 1):
            owners: list[Node] = []
            for inner, owner in layer.items():
                if inner not in seen:
                    seen.add(inner)
                    self._graph(inner, owner)
                owners += [node for node in inner.nodes if node.attrs and node.op in ("COND_IF", "WHILE_LOOP")]
            if depth == level.MAX_NESTING:
                text = f"failed level check: curr_nested_depth < MAX_NESTING ({depth} >= {level.MAX_NESTING})"
                for node in owners:  # the one limit that the specification states as ERROR_IF
                    message = f"exceeds level {level.name}: {mlir_name(node.op)} {text}"
                    self.problems.append(Diagnostic("max_nesting", "level", message, node))
            self._settle()
            layer = {inner: node for node in owners for inner in node.subgraphs}
            if not layer:
                break

    def _settle(self) -> None:
        if self.stop and self.problems:
            raise self.problems[0].exception()

    def _report(self, subject: Node | Value | None, rule: str, text: str, check: str = "rules") -> int:
        """Add a problem, and return the flag for a value that has it."""
        self.problems.append(broken(subject, rule, text, check))
        self._settle()
        return _UNSOUND

    def _report_rank(self, subject: Node | Value, op: str, role: str, value: Value) -> None:
        self.problems.append(exceeded(subject, op, [rank_failure(role, value, self.level)], self.level))

    def _interface(self, graph: Graph) -> None:
        for side, values in (("input", graph.inputs), ("output", set(graph.outputs))):
            values = ports(value for value in values if type(value.dtype) is DType and type(value.shape) is tuple)
            if len({value.name for value in values}) < len(values):
                name = Counter(value.name for value in values).most_common(1)[0][0]
                self._report(None, "name_repeated", f"more than one {side} is named '{name}'")
        for name, variable in self.variables.items():
            flags = self._inspect(variable, variable, "VARIABLE")
            if flags & _UNSOUND:
                continue
            if variable.dtype not in VARIABLE_ROWS:
                legal = " or ".join(map(str, VARIABLE_ROWS))
                self._report(
                    variable, "types_unsupported", f"variable '{name}' is {variable.type}, but must be {legal}", "types"
                )
            if flags & _DYNAMIC:
                self._report(
                    variable, "variable_dynamic", f"variable '{name}' is {variable.type}, but needs a fixed shape"
                )
            if variable.rank > self.level.MAX_RANK:
                self._report_rank(variable, "VARIABLE", "attribute", variable)

    def _inspect(self, value: Value, subject: Node | Value, op: str = "") -> int:
        """The flags of a value at its definition."""
        dtype, shape = value.dtype, value.shape
        # Unsigned data runs as its bits, but as in LLVM only RESCALE, and the inputs it reads, may have such a type.
        foreign = value.foreign_type and not (
            value.foreign_type in UNSIGNED_TYPES and (self.stop or op in ("", "RESCALE"))
        )
        if type(dtype) is not DType or dtype is _FP64 or foreign:
            label = value.foreign_type or ("f64" if dtype is _FP64 else dtype)
            text = f"{mlir_name(op) if op else 'it'} is not profile-aligned: element type '{label}' is not legal"
            # LLVM's level checks look at operators alone, so an input is their business only once it is used.
            check = "level" if op else "types"
            return self._report(subject, "element_type_illegal", f"{text} ('{value.name}')", check)
        if type(shape) is not tuple or (value.unranked and shape):
            return self._report(subject, "shape_invalid", f"the shape of '{value.name}' is {reprlib.repr(shape)}")
        flags = _DYNAMIC | _LARGE if value.unranked else 0
        for size in shape:
            if type(size) is not int or size >> 63 > 0:
                return self._report(subject, "shape_invalid", f"a size of '{value.name}' is no Python int of 64 bits")
            if size == DYNAMIC:
                flags = _DYNAMIC
            elif size < 1 and (size or dtype is not _SHAPE):
                return self._report(
                    subject, "dimension_below_one", f"'{value.name}' is {value.type}, but every size must be at least 1"
                )
        if len(shape) > MAX_DIMENSIONS:
            self._report_rank(subject, op or "IDENTITY", "result", value)
            self._settle()
            return _UNSOUND
        if len(shape) > self.usual_rank or abs(math.prod(shape)) > self.usual_size:
            flags |= _LARGE
        if dtype is _SHAPE and not value.unranked and (len(shape) != 1 or shape[0] > 2 * MAX_DIMENSIONS):
            return self._report(
                subject,
                "shape_invalid",
                f"'{value.name}' is {value.type}, but a shape is a list of at most {2 * MAX_DIMENSIONS} sizes",
            )
        if dtype.is_block_scaled and not value.unranked and (not shape or max(shape[-1], 0) % BLOCK):
            text = f"'{value.name}' is {value.type}, but its last size must be a multiple of {BLOCK}"
            return self._report(subject, "block_incomplete", text)
        return flags if value.data is None else self._inspect_data(value, subject, flags)

    def _inspect_data(self, value: Value, subject: Node | Value, flags: int) -> int:
        data = value.data
        if not isinstance(data, _DATA):
            found = f"a {type(data).__name__}"
        elif data.shape != value.shape or data.dtype != value.dtype.numpy or flags & _DYNAMIC:
            found = f"{data.dtype}{list(data.shape)}"
        else:
            if reason := data_out_of_range(value):
                self._report(subject, "constant_data", reason)
            return flags
        return self._report(subject, "constant_data", f"'{value.name}' is {value.type}, but its data is {found}")

    def _graph(self, graph: Graph, owner: Node | None) -> None:
        defined: dict[Value, int] = {}
        for value in graph.inputs:
            if value in defined:
                self._report(owner, "value_redefined", f"'{value.name}' is listed twice as an input")
            defined[value] = self._inspect(value, value)
            if value.data is not None and (owner or value.dtype is not _SHAPE):
                self._report(value, "constant_data", "it is an input, but has constant data")
        for node in graph.nodes:
            self._node(node, defined)
            if self.problems:
                self._settle()
        for value in graph.outputs:
            if value not in defined:
                self._report(owner, "value_undefined", f"nothing defines '{value.name}', an output of '{graph.name}'")
            elif defined[value] & _LARGE and value.rank > LEVELS["none"].MAX_RANK and value in graph.inputs:
                self._report_rank(value, "IDENTITY", "operand", value)
        if owner and graph.variables and graph.variables is not self.variables:
            self._report(
                owner, "variable_nested", f"'{graph.name}' declares variables, but only the outermost graph may"
            )

    def _node(self, node: Node, defined: dict[Value, int]) -> None:
        op, flags, before = node.op, 0, len(self.problems)
        if op not in OPERATORS and node.is_foreign:
            self._foreign(node, defined)
            return
        for value in node.inputs:
            known = defined.get(value)
            if known is None:
                self._report(
                    node, "value_undefined", f"'{value.name}' is not an input of its graph, nor an earlier output"
                )
                known = defined[value] = self._inspect(value, node, op)
            flags |= known
        constant = _CONSTANTS.get(op)
        for value in node.outputs:
            if value in defined:
                self._report(node, "value_redefined", f"'{value.name}' is already defined")
            known = defined[value] = self._inspect(value, node, op)
            flags |= known
            if (value.data is None) != (constant is None) and not known & _UNSOUND:
                self._report(node, "constant_data", f"'{value.name}' has {'no' if constant else 'constant'} data")
        if node.liberty and not self.stop:
            self._report(node, *node.liberty)
        if node.fault:
            flags |= self._report(node, *node.fault, "types" if node.fault[0] == "types_unsupported" else "rules")
        if flags & _UNSOUND:
            illegal = [value for value in node.inputs if value.foreign_type or value.dtype is _FP64]
            if illegal and all(problem.check != "level" for problem in self.problems[before:]):
                self._inspect(illegal[0], node, op)
            return
        plain = self.stop and not (flags or node.inputs or node.attrs) and len(node.outputs) == 1
        if constant and plain and (node.outputs[0].dtype,) in constant:
            return  # most nodes of a network are sound constants
        operator = OPERATORS.get(op)
        if operator is None or op == "VARIABLE":
            self._report(
                node,
                "operator_unknown",
                f"TOSA has no operator {op}" if operator is None else "a variable belongs in Graph.variables",
            )
        else:
            node = with_constants(node, self._constants) if self._constants else node
            self._rules(node, operator.revised if operator.revised and self._is_draft else operator, flags)

    def _foreign(self, node: Node, defined: dict[Value, int]) -> None:
        """Report an operation of another dialect, once. TOSA's operators may go on from its tensors."""
        reason = f"it is an operation of the {node.op.partition('.')[0]} dialect, not of TOSA"
        self._report(node, *node.fault or ("operator_unknown", reason))
        for value in node.outputs:
            is_illegal = value.foreign_type not in (None, *UNSIGNED_TYPES) or value.dtype is _FP64
            defined[value] = _UNSOUND if is_illegal else self._inspect(value, node)

    def _rules(self, node: Node, operator: Operator, flags: int) -> None:
        problems, level = self.problems, self.level
        before = len(problems)
        n = bind(node, operator, problems, not flags & _DYNAMIC)
        failures = list(tensor_failures(node, operator, level)) if flags & _LARGE else []
        if n is not None:
            if output_shapes(node, operator, n, problems) and operator.fold and len(problems) == before:
                self._constants |= folded(node, operator, n)
            if operator.limits:
                failures = argument_failures(operator, n, level) + failures
            if operator.family == "variable":
                self._variable_access(node)
            if not self.stop:
                if len(problems) == before:
                    apply_rules(node, [*operator.require, *_findings(node.op)], n, problems)
                if row := row_of(node, operator):
                    self.rows.append((node, row))
        if failures:
            problems.append(exceeded(node, node.op, failures, level))

    def _variable_access(self, node: Node) -> None:
        name, (value,) = node.attrs["name"], node.inputs + node.outputs
        variable = self.variables.get(name)
        if variable is None:
            self._report(node, "variable_undeclared", f"the graph declares no variable '{name}'")
        elif differ(as_known(value), variable):
            self._report(
                node, "variable_mismatch", f"'{value.name}' is {value.type}, but variable '{name}' is {variable.type}"
            )
