"""Parse MLIR's types and attributes, and the aliases and resources that stand for them."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from tosa_jit.blocks import join, scale_shape
from tosa_jit.dtypes import BLOCK, Array, Shape
from tosa_jit.formats.limits import MAX_EXPANSION
from tosa_jit.formats.mlir import attributes, elements
from tosa_jit.formats.mlir.printer import print_attribute
from tosa_jit.formats.mlir.scanner import STRING, WORD, Scanner, token
from tosa_jit.formats.mlir.syntax import (
    UNIT,
    Dense,
    Element,
    Number,
    NumberArray,
    ShapeType,
    Signature,
    Tensor,
    Type,
    Verbatim,
)
from tosa_jit.formats.origins import read_loc
from tosa_jit.ir import DYNAMIC, Origin

_PLAIN_TYPE = token(r"tensor<[\w?*]++>|!tosa\.shape<\d++>")
_OPAQUE_SHAPE = token(r"<shape<\d{1,18}>>")
_SIZE = token(r"\d{1,18}(?!\d)|\?")
_LENGTH = token(r"\d{1,18}(?!\d)")
_NUMBER = token(r"(?:- *+)?(?:0x[0-9a-fA-F]++|\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?)")
_LITERAL = token(r"[-+\w.]++")
_LIST_BODY = token(r'(?:[^>/"]++|//[^\n]*+)*+')
_PREFIXED = token(r"[#!][\w$.-]++")
_SYMBOL = token(r'(?:(?:::)?@(?:[\w$.-]++|"(?:[^"\\\n]|\\.)*+"))++')
_LOCATION = token(r"loc(?=\s*\()")
_ALIASED_LOCATION = token(r"loc\(#\w++\)")
_ALIAS_USE = re.compile(r'"(?:[^"\\]|\\.)*+"|[#!][\w$.-]++')
_QUANTIZED = re.compile(r"!quant(?:\.\w+<|<\"?\w+<)\s*([su]?)i?(\d+)\b")
_SCALAR = re.compile(r"[su]?i\d+|index|none|mxi8|(?:b|t)?f\d+\w*")
_LITERAL_TYPE = re.compile(r":\s*+\w++|//.*")
_COMMENT = re.compile("//.*")
_CONTAINERS = ("tensor", "vector", "memref", "complex", "tuple")

_ElementParser: TypeAlias = Callable[[str, elements.Layout, Shape], Array]


class _Alias(NamedTuple):
    meaning: Any
    size: int  # of its text with every alias in it expanded
    depth: int


def _holds_numbers(kind: Type) -> TypeGuard[Tensor]:
    return isinstance(kind, Tensor) and elements.layout_of(kind.element.storage) is not None


def _layout(tensor: Tensor) -> elements.Layout:
    layout = elements.layout_of(tensor.element.storage)
    assert layout, "it holds numbers"
    return layout


def _constant(tensor: Tensor, values: Array) -> Dense:
    """A constant of these values. A block-scaled one takes its scales from its type."""
    dtype = elements.DTYPES.get(tensor.element.storage)
    if dtype is None or not dtype.is_block_scaled:
        return Dense(tensor, values)
    literals = _LITERAL_TYPE.sub("", tensor.element.scales).split(",") if tensor.element.scales else []
    if not values.ndim or values.shape[-1] % BLOCK or len(literals) * BLOCK != values.size:
        raise ValueError(f"it has {len(literals)} scales, but needs one for each {BLOCK} values along its last axis")
    scales = elements.parse_literals(literals, elements.SCALE_LAYOUT)
    return Dense(tensor, join(values, scales.reshape(scale_shape(values.shape)), dtype))


class AttributeParser(Scanner):
    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        super().__init__(text, file, first_line)
        self._types: dict[str, Type] = {}
        self._aliases: dict[str, _Alias] = {}
        self.origins: dict[str, Origin | None] = {}  # the aliases of locations
        self.expanded = 0  # characters that aliases have stood for
        self._deepest = 0
        self._resource_uses: dict[str, list[Dense]] = defaultdict(list)
        self._resources: dict[str, tuple[bytes, int]] = {}

    def check_depth(self, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        super().check_depth(depth)

    def alias_definition(self) -> None:
        name = self.need(_PREFIXED, "an alias")
        self.expect("=")
        if location := self.location():
            self.origins[name] = read_loc(location, self.origins)
            return
        start, self._deepest = self.pos + self.expanded, 0
        meaning = self.attribute() if name[0] == "#" else self.type()
        self._aliases[name] = _Alias(meaning, self.pos - start + self.expanded, self._deepest)

    def _expand(self, name: str) -> Any:
        alias = self._aliases[name]
        self.check_depth(self.depth + alias.depth)
        self.expanded += alias.size
        if self.expanded > MAX_EXPANSION * max(len(self.text), 1 << 16):
            raise self.error(f"aliases expand the text more than the limit of {MAX_EXPANSION} times")
        return alias.meaning

    def location(self) -> str | None:
        """The text of `loc(...)`, if that comes next."""
        return self.take(_ALIASED_LOCATION) or (self.balanced() if self.take(_LOCATION) else None)

    def _parameters(self) -> str:
        """The text of `<...>`, if that comes next, with its aliases written out."""

        def expand(use: re.Match[str]) -> str:
            return print_attribute(self._expand(use[0])) if use[0] in self._aliases else use[0]

        return _ALIAS_USE.sub(expand, self.balanced()).replace("\r", "") if self.at("<") else ""

    def type(self) -> Type:
        match = _PLAIN_TYPE.match(self.text, self.pos)
        if match is None:
            return self._type()
        if match[1] in self._types:
            self.pos = match.end()
            return self._types[match[1]]
        return self._types.setdefault(match[1], self._type())

    def _type(self) -> Type:
        start = self.pos
        if self.at("("):
            return self.signature()
        name = self.take(_PREFIXED) if self.at("!") else self.take(WORD)
        if name == "tensor":
            return self._tensor()
        if name == "!tosa" and (shape := self.take(_OPAQUE_SHAPE)):
            return ShapeType(int(re.sub(r"\D", "", shape)))
        if name == "!tosa.shape":
            self.expect("<")
            length = int(self.need(_LENGTH, "the length of the shape"))
            self.expect(">")
            return ShapeType(length)
        if name in self._aliases:
            return self._expand(name)  # type: ignore[no-any-return]
        if name and _SCALAR.fullmatch(name):
            return Element.of(name)
        if name and (name in _CONTAINERS or (name[0] == "!" and ("." in name or self.at("<")))):
            text = name + self._parameters()
            if name == "!tosa.block_scaled":
                plain, _, scales = "".join(text.split()).partition(",{")
                plain = plain.removesuffix(">") + ">"
                return Element(plain, plain, scales.removesuffix("}>"))
            stored = _QUANTIZED.match(text)
            return Element(text, f"{stored[1].strip('s')}i{stored[2]}" if stored else text)
        self.pos = start
        raise self.unexpected("a type")

    def _tensor(self) -> Tensor:
        self.enter("<")
        sizes: list[int] | None = None if self.accept("*") else []
        if sizes is None:
            self.expect("x")
        while sizes is not None and (size := self.take(_SIZE)):
            sizes.append(DYNAMIC if size == "?" else int(size))
            self.expect("x")
        element = self._element()
        encoding = print_attribute(self.attribute()) if self.accept(",") else ""
        self.leave(">")
        return Tensor(element, None if sizes is None else tuple(sizes), encoding)

    def _element(self) -> Element:
        start, element = self.pos, self.type()
        if not isinstance(element, Element):
            raise self.error(f"expected an element type, found {element}", start)
        return element

    def signature(self) -> Signature:
        if self.at("!"):
            start, alias = self.pos, self.type()
            if not isinstance(alias, Signature):
                raise self.error(f"expected a function type, found {alias}", start)
            return alias
        inputs = self.bracketed("()", self.type)
        self.expect("->")
        return Signature(tuple(inputs), tuple(self.result_types()))

    def result_types(self) -> list[Type]:
        return self.bracketed("()", self.type) if self.at("(") else [self.type()]

    def dictionary(self) -> dict[str, Any]:
        return dict(self.bracketed("{}", self._entry))

    def _entry(self) -> tuple[str, Any]:
        return self.name("the name of an attribute"), self.attribute() if self.accept("=") else UNIT

    def attribute(self) -> Any:
        start = self.pos
        if number := self.take(_NUMBER):
            return Number(number.replace(" ", ""), self._element() if self.accept(":") else None)
        if word := self.take(WORD):
            return self._keyword_attribute(word, start)
        if self.at("["):
            return self.bracketed("[]", self.attribute)
        if self.at("{"):
            return self.dictionary()
        if self.at('"'):
            string = self.string()
            return Verbatim(f"{print_attribute(string)} : {self.type()}") if self.accept(":") else string
        if self.at(("(", "!")):
            return self.type()
        if name := self.take(_PREFIXED):
            if name in self._aliases:
                return self._expand(name)
            if "." in name or self.at("<"):
                return self._verbatim(name)
            if name.startswith("#loc"):
                return Verbatim("loc(unknown)")
            raise self.error(f"the alias {name} is not defined", start)
        return self.symbol_reference("an attribute")

    def symbol_reference(self, what: str) -> Verbatim:
        start, symbol = self.pos, Verbatim(self.need(_SYMBOL, what))
        try:
            attributes.text(symbol)
        except ValueError as error:
            raise self.error(str(error), start) from None
        return symbol

    def _keyword_attribute(self, word: str, start: int) -> Any:
        if word in ("true", "false"):
            return word == "true"
        if word in ("dense", "dense_resource"):
            return self._dense(word, start)
        if word == "sparse":
            return self._sparse(start)
        if word == "distinct" and self.at("["):
            return self._verbatim(word + self.balanced())
        if word == "array":
            self.expect("<")
            element = self._element()
            literals = self.separated(lambda: self.need(_LITERAL, "a number")) if self.accept(":") else []
            self.expect(">")
            return NumberArray(element, tuple(literals))
        if word == "loc" and self.at("("):
            self.balanced()
            return Verbatim("loc(unknown)")
        if word in _CONTAINERS or _SCALAR.fullmatch(word):
            self.pos = start
            return self.type()
        return self._verbatim(word)

    def _verbatim(self, name: str) -> Verbatim:
        text = name + self._parameters()
        return Verbatim(f"{text} : {self.type()}" if self.accept(":") else text)

    def _dense(self, word: str, start: int) -> Dense | Verbatim:
        self.expect("<")
        body_start = self.pos
        if word == "dense" and self.at(("tensor<", "!")):
            return self._typed_dense(start)
        digits = self._hex_string()
        if digits is None:
            body = self.name("the name of a resource") if word != "dense" else self.need(_LIST_BODY, "elements")
            if self.at('"'):  # a tensor of strings
                self.pos = start + len(word)
                self.move_to(self.pos)
                return self._verbatim(word)
        body_end = self.pos
        self.expect(">")
        self.expect(":")
        tensor = self.type()
        if not _holds_numbers(tensor):
            return Verbatim(f"{word}<{self.text[body_start:body_end]}> : {tensor}")
        if digits is None and word != "dense":
            self._static_shape(tensor, start)
            self._resource_uses[body].append(Dense(tensor, None, body))
            return self._resource_uses[body][-1]
        if digits is not None:
            return self._decoded(tensor, elements.parse_hex_elements, digits, start, body_start)
        return self._decoded(tensor, elements.parse_list, _COMMENT.sub("", body), start, body_start)

    def _typed_dense(self, start: int) -> Dense | Verbatim:
        """The rest of `dense<TYPE : [1 : i8, 2 : i8]>`, the form for element types that MLIR itself lacks."""
        tensor = self.type()
        self.expect(":")
        body = self.need(_LIST_BODY, "elements")
        self.expect(">")
        if not _holds_numbers(tensor):
            return Verbatim(f"dense<{tensor} : {body}>")
        return self._decoded(tensor, elements.parse_list, _LITERAL_TYPE.sub("", body), start, start)

    def _sparse(self, start: int) -> Dense | Verbatim:
        """The rest of `sparse<INDICES, VALUES> : TYPE`, whose other elements are zero."""
        body = self.balanced() if self.at("<") else ""
        self.expect(":")
        tensor = self.type()
        if not _holds_numbers(tensor):
            return Verbatim(f"sparse{body} : {tensor}")
        return self._decoded(tensor, elements.parse_sparse, _COMMENT.sub("", body[1:-1]), start, start)

    def _decoded(self, tensor: Tensor, parse: _ElementParser, body: str, start: int, body_start: int) -> Dense:
        """The constant that `parse` makes of `body`. A bad type is reported at `start`, bad data at `body_start`."""
        shape = self._static_shape(tensor, start)
        try:
            return _constant(tensor, parse(body, _layout(tensor), shape))
        except (MemoryError, ValueError) as error:
            raise self.error(f"bad constant of type {tensor}: {error}", body_start) from None

    def _static_shape(self, tensor: Tensor, start: int) -> Shape:
        if tensor.shape is None or DYNAMIC in tensor.shape:
            raise self.error(f"a constant must have a static shape, but its type is {tensor}", start)
        self.check_depth(len(tensor.shape))
        return tensor.shape

    def _hex_string(self) -> str | None:
        if not self.at('"0x'):
            return None
        start, end = self.pos + 3, self.text.find('"', self.pos + 1)
        if end < 0:
            raise self.error("this string is never closed")
        self.move_to(end + 1)
        return self.text[start:end]

    def file_metadata(self) -> None:
        """`{-# dialect_resources: { builtin: { name: "0x..." } } #-}`."""
        self.expect("{-#")
        if not self.at("#-}"):
            self.separated(self._metadata_entry)
        self.expect("#-}")

    def _metadata_entry(self) -> None:
        name = self.name("the name of a resource")
        self.expect(":")
        start = self.pos
        if self.at("{"):
            self.bracketed("{}", self._metadata_entry)
        elif (digits := self._hex_string()) is not None:
            try:
                self._resources[name] = elements.parse_hex(digits), start
            except ValueError as error:
                raise self.error(f"bad resource '{name}': {error}", start) from None
        elif not self.take(WORD):
            self.need(STRING, "a resource")

    def supply_resources(self) -> None:
        """Give `dense_resource` constants their data, which follows four bytes that state its alignment."""
        for name in [name for name in self._resource_uses if name in self._resources]:
            blob, start = self._resources[name]
            for dense in self._resource_uses[name]:
                assert dense.type.shape is not None
                try:
                    values = elements.from_bytes(memoryview(blob)[4:], _layout(dense.type), dense.type.shape)
                    dense.data = _constant(dense.type, values).data
                except ValueError as error:
                    raise self.error(f"resource '{name}' is no {dense.type}: {error}", start) from None
