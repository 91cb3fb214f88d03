"""The three object files of an export. Every symbol starts with the export's name, so that models link together."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from tosa_jit.dtypes import Array
from tosa_jit.export.records import INITIALISE, RUN_ONCE, Root, Status
from tosa_jit.formats.files import Chunks
from tosa_jit.kernels.kernel import Kernel
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.runtime import cache, loader
from tosa_jit.kernels.runtime.compiler import build, parse
from tosa_jit.kernels.targets.cpus import Cpu
from tosa_jit.kernels.targets.detect import feature_test

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_POINTER = _BYTE.as_pointer()
_OF_THREE_WORDS = ir.FunctionType(_WORD, [_WORD] * 3)
_UNNAMED = "kernel"
_MARK = b"the constants of tosa_jit go here"  # shorter than any model's constants


def _kernel_symbol(name: str, number: int) -> str:
    return f"{name}.kernel{number}"


def _constants_symbol(name: str) -> str:
    return f"{name}.constants"


def _bitcode(kernel: Kernel, cpu: Cpu, machine: Any) -> bytes:
    """An optimised module that defines `_UNNAMED`, from the disk cache if it is there."""
    sources = loader.toolchain_digest() + cache.source_digest("export")
    entry = hashlib.sha256(sources + repr((kernel, cpu)).encode()).hexdigest()[: cache.NAME_LENGTH]
    code = cache.read(entry)
    if code is None:
        code = build(kernel, cpu.target, _UNNAMED, machine).as_bitcode()
        if cache.sources_are_unchanged("kernels", "export"):
            cache.write(entry, code)
    return code


def _add(module: Any, kernel: Kernel, symbol: str, cpu: Cpu, machine: Any) -> Any:
    """Link a kernel into a module, and return its function there."""
    part = llvm.parse_bitcode(_bitcode(kernel, cpu, machine))
    part.get_function(_UNNAMED).name = symbol
    module.link_in(part)
    return module.get_function(symbol)


def kernel_object(name: str, cpu: Cpu, kernels: Sequence[Kernel]) -> bytes:
    machine = cpu.machine()
    module = parse("", machine)
    for number, kernel in enumerate(kernels):
        _add(module, kernel, _kernel_symbol(name, number), cpu, machine).visibility = llvm.Visibility.hidden
    return bytes(machine.emit_object(module))


def weight_object(name: str, cpu: Cpu, constants: Sequence[Array]) -> Chunks:
    """LLVM takes data only as text. So it makes an object of marked zeros, which the constants then replace."""
    machine, size = cpu.baseline().machine(), sum(part.size for part in constants)
    mark, zeros = f"[{len(_MARK)} x i8]", f"[{size - len(_MARK)} x i8]"
    value = f'{{{mark}, {zeros}}} {{{mark} c"{_MARK.decode()}", {zeros} zeroinitializer}}'
    text = f'@"{_constants_symbol(name)}" = hidden constant {value}, align {LINE_BYTES}'
    code = machine.emit_object(parse(text, machine))
    start = code.index(_MARK)
    return [code[:start], *(part.data for part in constants), code[start + size :]]


def entry_object(name: str, cpu: Cpu, kernel_count: int) -> bytes:
    """The functions of the header. They run on any CPU of the architecture, to say if it is not the one needed."""
    baseline = cpu.baseline()
    machine = baseline.machine()
    module = parse(_EntryPoints(name, cpu, kernel_count).text(), machine)
    for nest in (INITIALISE, RUN_ONCE):
        _add(module, nest, f"{name}.{nest.function}", baseline, machine).linkage = llvm.Linkage.internal
    module.verify()
    return bytes(machine.emit_object(module))


class _EntryPoints:
    def __init__(self, name: str, cpu: Cpu, kernel_count: int) -> None:
        self._name, self._cpu, self._module = name, cpu, ir.Module()
        self._is_supported = feature_test(self._module, f"{name}.is_supported", cpu)
        constants = ir.GlobalVariable(self._module, _BYTE, _constants_symbol(name))
        kernels = [self._declare(_kernel_symbol(name, number)).bitcast(_POINTER) for number in range(kernel_count)]
        addresses = [_POINTER(None), constants, *kernels]  # in the order of `records`
        self._symbols = self._constant("symbols", ir.ArrayType(_POINTER, len(addresses))(addresses)).ptrtoint(_WORD)

    def text(self) -> str:
        self._init()
        self._run()
        self._set_custom()
        self._message()
        return str(self._module)

    def _init(self) -> None:
        builder, (arena,) = self._define("init", _INT, _WORD)
        _return_if(builder, builder.not_(builder.call(self._is_supported, [])), _INT(Status.UNSUPPORTED_CPU.value))
        _return_if(builder, _is_misaligned(builder, arena), _INT(Status.BAD_ARENA.value))
        builder.call(self._declare(f"{self._name}.{INITIALISE.function}"), [self._symbols, arena, _WORD(0)])
        self._release(builder, arena)
        builder.ret(_INT(Status.OK.value))

    def _run(self) -> None:
        builder, words = self._define("run", _INT, _WORD, _WORD, _WORD)
        with self._claimed(builder, words[0]):
            status = builder.call(self._declare(f"{self._name}.{RUN_ONCE.function}"), words)
        builder.ret(builder.trunc(status, _INT))

    def _set_custom(self) -> None:
        builder, (arena, function, user) = self._define("set_custom", _INT, _WORD, _WORD, _WORD)
        with self._claimed(builder, arena):
            builder.store(function, _field(builder, arena, "custom"))
            builder.store(user, _field(builder, arena, "user"))
        builder.ret(_INT(Status.OK.value))

    def _message(self) -> None:
        """The text of a status that comes with no usable arena is fixed. That of any other is in the arena."""
        builder, (arena, status) = self._define("message", _WORD, _WORD, _INT)
        texts = {
            Status.OK: "success",
            Status.BAD_ARENA: f"the arena is null, not aligned to {LINE_BYTES} bytes, in use, "
            f"or not initialised at this address by {self._name}_init",
            Status.UNSUPPORTED_CPU: f"{self._name} needs a CPU with {', '.join(self._cpu.features)}, "
            "and this one lacks some of them; export it again with another --cpu",
        }
        for known, text in texts.items():
            data = bytearray(text.encode() + b"\0")
            address = self._constant(known.name, ir.ArrayType(_BYTE, len(data))(data)).ptrtoint(_WORD)
            _return_if(builder, builder.icmp_signed("==", status, _INT(known.value)), address)
        builder.ret(builder.load(_field(builder, arena, "message")))

    @contextmanager
    def _claimed(self, builder: Any, arena: Any) -> Iterator[None]:
        """Hold the arena for a block. The function returns a status if it is not ready."""

        def refuse_if(condition: Any) -> None:
            with builder.if_then(condition, likely=False):
                bad_arena, bad_cpu = _INT(Status.BAD_ARENA.value), _INT(Status.UNSUPPORTED_CPU.value)
                builder.ret(builder.select(builder.call(self._is_supported, []), bad_arena, bad_cpu))

        refuse_if(_is_misaligned(builder, arena))
        swap = builder.cmpxchg(_field(builder, arena, "owner"), self._owner(builder, arena), _WORD(0), "acquire")
        refuse_if(builder.not_(builder.extract_value(swap, 1)))
        yield
        self._release(builder, arena)

    def _release(self, builder: Any, arena: Any) -> None:
        builder.store_atomic(self._owner(builder, arena), _field(builder, arena, "owner"), "release", 8)

    def _owner(self, builder: Any, arena: Any) -> Any:
        """A word that differs for another model, and for a copy of the arena."""
        return builder.xor(self._symbols, arena)

    def _define(self, suffix: str, result: Any, *parameters: Any) -> tuple[Any, Any]:
        function = ir.Function(self._module, ir.FunctionType(result, parameters), f"{self._name}_{suffix}")
        return ir.IRBuilder(function.append_basic_block()), function.args

    def _declare(self, symbol: str) -> Any:
        return ir.Function(self._module, _OF_THREE_WORDS, symbol)

    def _constant(self, suffix: str, value: Any) -> Any:
        variable = ir.GlobalVariable(self._module, value.type, f"{self._name}.{suffix}")
        variable.initializer, variable.global_constant, variable.linkage = value, True, "internal"
        return variable


def _return_if(builder: Any, condition: Any, result: Any) -> None:
    with builder.if_then(condition, likely=False):
        builder.ret(result)


def _is_misaligned(builder: Any, arena: Any) -> Any:
    """Or null."""
    excess = builder.and_(arena, _WORD(LINE_BYTES - 1))
    return builder.or_(builder.icmp_unsigned("!=", excess, _WORD(0)), builder.icmp_unsigned("==", arena, _WORD(0)))


def _field(builder: Any, arena: Any, name: str) -> Any:
    """A pointer to that word of the arena's `Root`."""
    return builder.inttoptr(builder.add(arena, _WORD(8 * Root._fields.index(name))), _WORD.as_pointer())
