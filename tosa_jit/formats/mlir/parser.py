"""Parse MLIR operations: any in the generic form, and TOSA's, `module`, `func`, constants and casts in their own.

An operation in the own syntax of another dialect is passed over, and only its name and values are kept.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from tosa_jit.formats.mlir.attribute_parser import AttributeParser
from tosa_jit.formats.mlir.foreign import skip_blocks, skip_operation
from tosa_jit.formats.mlir.scanner import WORD, token
from tosa_jit.formats.mlir.syntax import (
    CASTS,
    UNSTATED,
    Dense,
    Element,
    Operation,
    Region,
    Signature,
    Ssa,
    Tensor,
    Type,
)
from tosa_jit.formats.origins import read_loc

_VALUE = token(r"%[\w$.-]++")
_USE = token(r"%[\w$.-]++(?:#\d++)?")
_COUNT = token(r"[1-9]\d{0,8}(?!\d)")
_LABEL = token(r"\^[\w$.-]++")
_PLAIN_NAME = token(r'"[\w$.]++"')
_VISIBILITY = token(r"(?:public|private|nested)\b")
_ATTRIBUTES = token(r"attributes\b")
_KEYWORD = token(r"[a-z_]\w*+(?=[(<])")
_LONGEST_REMEMBERED = 1000  # characters
_MOST_OPAQUE_RESULTS = 256  # the text states no type to check their count against

_SHORT_NAMES = {
    "module": "builtin.module",
    **dict.fromkeys(["func", "builtin.func"], "func.func"),
    **dict.fromkeys(["return", "std.return"], "func.return"),
    **dict.fromkeys(["constant", "std.constant"], "arith.constant"),
    **dict.fromkeys(["call", "std.call"], "func.call"),
    "call_indirect": "func.call_indirect",
    "tensor_cast": "tensor.cast",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
}

_Use = tuple[Ssa, int]  # a value, and where the text uses it


def parse(text: str, file: str, first_line: int = 1) -> Operation:
    """The module in `text`. One is supplied if the text does not spell it out."""
    return _Parser(text, file, first_line).module()


class _Parser(AttributeParser):
    def __init__(self, text: str, file: str, first_line: int) -> None:
        super().__init__(text, file, first_line)
        self._scopes: list[dict[str, Ssa]] = [{}]
        self._seen: dict[str, tuple[dict[str, Any], Signature]] = {}
        self._located: dict[str, list[Operation]] = defaultdict(list)  # by `loc(...)`, whose aliases may come last

    def module(self) -> Operation:
        operations = []
        while self.pos < len(self.text):
            if self.at("{-#"):
                self.file_metadata()
            elif self.at(("#", "!")):
                self.alias_definition()
            else:
                operations.append(self.operation())
        self.supply_resources()
        for location, located in self._located.items():
            origin = read_loc(location, self.origins)
            for op in located:
                op.origin = origin
        if [operation.name for operation in operations] == ["builtin.module"] and len(operations[0].regions) == 1:
            return operations[0]
        return Operation("builtin.module", [], [], regions=[Region([], operations)])

    def operation(self) -> Operation:
        first, groups = self.pos, []
        if self.at("%"):
            groups = self.separated(self._result_group)
            self.expect("=")
        start = self.pos
        generic = self.at('"')
        name = quoted[1:-1] if (quoted := self.take(_PLAIN_NAME)) else self.name("an operation")
        op = Operation(_SHORT_NAMES.get(name, name), [], [], location=self.locate(start))
        form = _Parser._generic if generic else _FORMS.get(op.name)
        named = sum(count for _, count in groups)
        if form or name.startswith("tosa."):
            types = (form or _Parser._operator)(self, op)
        elif "." in op.name:
            types = self._opaque(op, start + len(name), named)
        else:
            raise self.error(f"'{name}' is not an operation", start)
        if location := self.location():
            self._located[location].append(op)
        if groups and named != len(types):
            raise self.error(f"{named} results are named, but the type has {len(types)}", first)
        names = [f"{name}#{index}" if count > 1 else name for name, count in groups for index in range(count)]
        op.results = [self._define(name, kind, first) for name, kind in zip(names, types, strict=False)]
        op.results += [Ssa("unused", kind) for kind in types[len(names) :]]
        return op

    def _result_group(self) -> tuple[str, int]:
        return self.need(_VALUE, "a result"), int(self.need(_COUNT, "a count")) if self.accept(":") else 1

    def _define(self, name: str, kind: Type, pos: int) -> Ssa:
        if name in self._scopes[-1]:
            raise self.error(f"{name} is defined twice", pos)
        value = self._scopes[-1][name] = Ssa(name[1:], kind)
        return value

    def _find(self, name: str) -> Ssa | None:
        for scope in reversed(self._scopes):
            if value := scope.get(name) or scope.get(f"{name}#0") or scope.get(name.removesuffix("#0")):
                return value
        return None

    def _use(self) -> _Use:
        start, name = self.pos, self.need(_USE, "a value")
        if value := self._find(name):
            return value, start
        raise self.error(f"{name} is used, but not defined before this", start)

    def _uses(self) -> list[_Use]:
        return self.separated(self._use) if self.at("%") else []

    def _bind(self, op: Operation, uses: list[_Use], types: Sequence[Type], pos: int) -> None:
        """Make `uses` the operands, given the types that the text at `pos` states for them."""
        if len(uses) != len(types):
            raise self.error(f"there are {len(uses)} operands, but {len(types)} operand types", pos)
        for (value, start), kind in zip(uses, types, strict=True):
            if value.type is UNSTATED:
                value.type = kind
            elif value.type is not kind and value.type != kind:
                raise self.error(f"%{value.name} is {value.type}, but is used as {kind}", start)
            op.operands.append(value)

    def _region(self, arguments: Sequence[tuple[str, Type]] = (), *, isolated: bool = False) -> Region:
        """`arguments` are those that the operation's own syntax declares; a block label replaces them."""
        outer, start = self._scopes, self.pos
        self._scopes = [{}] if isolated else [*outer, {}]
        self.enter("{")
        if self.take(_LABEL):
            arguments = [argument[:2] for argument in self.bracketed("()", self._argument)] if self.at("(") else []
            self.expect(":")
        region = Region([self._define(name, kind, start) for name, kind in arguments], [])
        while not self.at("}"):
            if self.at("^"):
                region.skipped = self.locate(self.pos)
                skip_blocks(self)
                break
            region.operations.append(self.operation())
        self.leave("}")
        self._scopes = outer
        return region

    def _argument(self) -> tuple[str, Type, dict[str, Any]]:
        name = self.take(_VALUE)
        if name:
            self.expect(":")
        kind, attrs = self.type(), self._optional_dictionary()
        self.location()
        return name or f"%arg{self.pos}", kind, attrs

    def _optional_dictionary(self) -> dict[str, Any]:
        return self.dictionary() if self.at("{") and not self.at("{-#") else {}

    def _properties(self) -> dict[str, Any]:
        if not self.accept("<"):
            return {}
        properties = self.dictionary()
        self.expect(">")
        return properties

    def _keyed_dictionary(self) -> dict[str, Any]:
        return self.dictionary() if self.take(_ATTRIBUTES) else {}

    def _symbol(self) -> bytes:
        self.expect("@")
        return self.string() if self.at('"') else self.need(WORD, "a name").encode()

    # Each form reads what follows the operation's name, and returns the types of its results.

    def _generic(self, op: Operation) -> Sequence[Type]:
        self.expect("(")
        uses = self._uses()
        self.expect(")")
        if self.at("["):  # the blocks that it branches to
            self.balanced()
        return self._rest(op, uses)

    def _opaque(self, op: Operation, start: int, results: int) -> Sequence[Type]:
        if results > _MOST_OPAQUE_RESULTS:
            raise self.error(f"{results} results are named, past the limit of {_MOST_OPAQUE_RESULTS}", start)
        op.is_opaque = True
        op.operands = list(dict.fromkeys(filter(None, map(self._find, skip_operation(self, start)))))
        return [UNSTATED] * results

    def _call(self, op: Operation) -> Sequence[Type]:
        callee = self.symbol_reference("a function")
        types = self._generic(op)
        op.attrs["callee"] = callee
        return types

    def _cast(self, op: Operation) -> Sequence[Type]:
        """`%x, %y : types to types`, with attributes before the colon or at the end."""
        uses = self._uses()
        op.attrs = self._optional_dictionary()
        start = self.pos
        self._bind(op, uses, self.separated(self.type) if self.accept(":") else [], start)
        self.expect("to")
        types = self.separated(self.type)
        op.attrs |= self._optional_dictionary()
        return types

    def _operator(self, op: Operation) -> Sequence[Type]:
        return self._rest(op, self._uses())

    def _rest(self, op: Operation, uses: list[_Use]) -> Sequence[Type]:
        """What follows the operands. Networks repeat it word for word, so a line that holds it all is read once."""
        start = self.pos
        end = self.text.find("\n", start, start + _LONGEST_REMEMBERED)
        line = self.text[start:end].partition(" loc(")[0] if end > 0 else ""
        if line in self._seen:
            attrs, signature = self._seen[line]
            self.move_to(start + len(line))
        else:
            expanded = self.expanded
            attrs = self._attributes_and_regions(op)
            self.expect(":")
            signature = self.signature()
            after = self.pos
            self.move_to(start + len(line))
            if self.pos == after and expanded == self.expanded and not op.regions:
                self._seen[line] = attrs, signature
            self.pos = after
        op.attrs = attrs.copy()
        self._bind(op, uses, signature.inputs, start)
        return signature.results

    def _attributes_and_regions(self, op: Operation) -> dict[str, Any]:
        """Keywords such as `axis(1)` and `mode<BILINEAR>`, `<{properties}>`, `(regions)` and `{attributes}`."""
        attrs = {}
        while key := self.take(_KEYWORD):
            brackets = "()" if self.at("(") else "<>"
            self.expect(brackets[0])
            attrs[key] = self.attribute()
            self.expect(brackets[1])
        attrs |= self._properties()
        if self.accept("("):
            op.regions = self.separated(lambda: self._region(isolated=op.name in ("builtin.module", "func.func")))
            self.expect(")")
        return attrs | self._optional_dictionary()

    def _module(self, op: Operation) -> Sequence[Type]:
        if self.at("@"):
            op.attrs["sym_name"] = self._symbol()
        op.attrs |= self._keyed_dictionary()
        op.regions = [self._region(isolated=True)]
        return ()

    def _function(self, op: Operation) -> Sequence[Type]:
        if visibility := self.take(_VISIBILITY):
            op.attrs["sym_visibility"] = visibility.encode()
        op.attrs["sym_name"] = self._symbol()
        arguments, results = self.bracketed("()", self._argument), []
        if self.accept("->"):
            results = self.bracketed("()", self._argument) if self.at("(") else [("", self.type(), {})]
        op.attrs["function_type"] = Signature(*(tuple(kind for _, kind, _ in side) for side in (arguments, results)))
        for key, side in (("arg_attrs", arguments), ("res_attrs", results)):
            if any(attrs for _, _, attrs in side):
                op.attrs[key] = [attrs for _, _, attrs in side]
        op.attrs |= self._keyed_dictionary()
        named = [argument[:2] for argument in arguments]
        op.regions = [self._region(named, isolated=True) if self.at("{") else Region([], [])]
        return ()

    def _terminator(self, op: Operation) -> Sequence[Type]:
        op.attrs = self._optional_dictionary()
        if uses := self._uses():
            op.attrs |= self._optional_dictionary()
            self.expect(":")
            start = self.pos
            self._bind(op, uses, self.separated(self.type), start)
        return ()

    def _constant(self, op: Operation) -> Sequence[Type]:
        op.attrs = self._optional_dictionary()
        start = self.pos
        value = op.attrs["value"] = self.attribute()
        if isinstance(value, bool):
            return [Element.of("i1")]
        if getattr(value, "type", None) is None:  # a vector or a function, say
            return self._opaque(op, start, 1)
        return [value.type]

    def _variable(self, op: Operation) -> Sequence[Type]:
        op.attrs = {"sym_name": self._symbol()} | self._optional_dictionary()
        start = self.pos
        if self.accept("="):
            initial = op.attrs["initial_value"] = self.attribute()
            kind = initial.type if isinstance(initial, Dense) else None
        else:
            self.expect(":")
            kind = self.type()  # type: ignore[assignment]
        if not isinstance(kind, Tensor):
            raise self.error("expected the tensor type of the variable, or a constant of that type", start)
        op.attrs["type"] = kind
        return ()

    def _variable_access(self, op: Operation) -> Sequence[Type]:
        op.attrs = {"name": self._symbol()} | self._optional_dictionary()
        uses = [self._use()] if self.accept(",") else []
        op.attrs |= self._optional_dictionary()
        self.expect(":")
        start, kind = self.pos, self.type()
        if not uses:
            return [kind]
        self._bind(op, uses, [kind], start)
        return ()

    def _assignments(self) -> tuple[list[str], list[_Use]]:
        """`(%inner = %outer, ...)`, if that comes next."""

        def assignment() -> tuple[str, _Use]:
            name = self.need(_VALUE, "an argument")
            self.expect("=")
            return name, self._use()

        pairs = self.bracketed("()", assignment) if self.at("(") else []
        return [name for name, _ in pairs], [use for _, use in pairs]

    def _cond_if(self, op: Operation) -> Sequence[Type]:
        """`%c (%a = %x) : type (types) -> types {...} else {...}`. Older text has no arguments or operand types."""
        condition = self._use()
        names, uses = self._assignments()
        start = self.pos
        types = [self.type() if self.accept(":") else condition[0].type]
        types += self.bracketed("()", self.type) if self.at("(") else []
        self._bind(op, [condition, *uses], types, start)
        results = self.result_types() if self.accept("->") else []
        arguments = list(zip(names, types[1:], strict=True))
        op.regions = [self._region(arguments)]
        op.regions.append(self._region(arguments) if self.accept("else") else Region([], []))
        op.attrs = self._optional_dictionary()
        return results

    def _while_loop(self, op: Operation) -> Sequence[Type]:
        names, uses = self._assignments()
        results = self._rest(op, uses)
        op.regions = [self._region([(name, value.type) for name, value in zip(names, op.operands, strict=True)])]
        self.expect("do")
        op.regions.append(self._region())
        op.attrs |= self._keyed_dictionary()
        return results


_FORMS: dict[str, Callable[[_Parser, Operation], Sequence[Type]]] = {
    "builtin.module": _Parser._module,
    "func.func": _Parser._function,
    "func.return": _Parser._terminator,
    "onnx.Return": _Parser._terminator,
    "arith.constant": _Parser._constant,
    "func.call": _Parser._call,
    **dict.fromkeys(CASTS, _Parser._cast),
    "tosa.yield": _Parser._terminator,
    "tosa.cond_if": _Parser._cond_if,
    "tosa.while_loop": _Parser._while_loop,
    "tosa.variable": _Parser._variable,
    **{f"tosa.variable{dot}{verb}": _Parser._variable_access for dot in "._" for verb in ("read", "write")},
}
