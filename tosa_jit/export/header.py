"""The text of an export's header. Names from the graph appear only in string literals, with escapes."""

from collections.abc import Iterable, Sequence

from tosa_jit.export.image import Image, tensor_bytes
from tosa_jit.export.records import Status
from tosa_jit.ir import Value
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.targets.cpus import Cpu

_MEANINGS = {
    Status.OK: "",
    Status.REQUIRE_FAILED: "The run broke a rule of the specification, and stopped.",
    Status.REQUIRE_WARNING: "It broke a rule, but the outputs are complete and well defined.",
    Status.CUSTOM_FAILED: "The function for CUSTOM operators is missing, or failed.",
    Status.BAD_TENSOR: "A null pointer, an overlap, or an int4 or int48 out of range.",
    Status.BAD_ARENA: "It is null, misaligned, not initialised, moved or in use.",
    Status.UNSUPPORTED_CPU: "This CPU lacks instructions that the kernels use.",
}

_TEMPLATE = """\
/* A TOSA graph, compiled by `tosa-jit export` for {triple} ({target}).
 * Link with {name}.o, {name}.kernels.o, {name}.weights.o and -lm. */
#ifndef TOSA_JIT_EXPORT_{name}_H
#define TOSA_JIT_EXPORT_{name}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {macro}_INPUTS {input_count}
#define {macro}_OUTPUTS {output_count}
#define {macro}_ARENA_BYTES {arena_bytes}
#define {macro}_ARENA_ALIGNMENT {alignment}

/* Tensors are dense and row-major. */
{tensors}

enum {{
{statuses}
}};

#ifndef TOSA_JIT_CALL_DEFINED
#define TOSA_JIT_CALL_DEFINED
typedef struct {{
    void *data;
    size_t bytes;
    const char *type; /* such as "i8" or "fp32" */
    size_t rank;
    const int64_t *shape;
}} tosa_jit_tensor;

/* One CUSTOM operator. Its tensors last until the function returns. */
typedef struct {{
    const char *domain_name;
    const char *operator_name;
    const void *attributes;
    size_t attribute_bytes;
    size_t input_count;
    const tosa_jit_tensor *inputs;
    size_t output_count;
    const tosa_jit_tensor *outputs;
}} tosa_jit_call;

/* Fills in the call's outputs, and returns 0. Any other result ends the run. */
typedef int tosa_jit_custom(void *user, const tosa_jit_call *call);
#endif

/* Prepares an arena of {macro}_ARENA_BYTES, and resets its variables. An arena holds all state, and serves one
 * thread at a time. */
int {name}_init(void *arena);

/* Runs the graph once on the calling thread. No output may overlap an input or another output. */
int {name}_run(void *arena, const void *const *inputs, void *const *outputs);

/* Gives an initialised arena the function for all of its CUSTOM operators. */
int {name}_set_custom(void *arena, tosa_jit_custom *function, void *user);

/* Explains the status that the last call on this arena returned. The text lasts until the next. */
const char *{name}_message(const void *arena, int status);

#ifdef __cplusplus
}}
#endif
#endif
"""


def header(name: str, cpu: Cpu, image: Image) -> str:
    macro = name.upper()
    statuses = [
        f"    {macro}_{status.name} = {status.value}," + (f" /* {meaning} */" if meaning else "")
        for status, meaning in _MEANINGS.items()
    ]
    return _TEMPLATE.format(
        name=name,
        macro=macro,
        triple=cpu.triple,
        target=cpu.target.name,
        input_count=len(image.inputs),
        output_count=len(image.outputs),
        arena_bytes=image.arena_bytes,
        alignment=LINE_BYTES,
        tensors="\n".join([*_arrays(f"{name}_input", image.inputs), *_arrays(f"{name}_output", image.outputs)]),
        statuses="\n".join(statuses),
    )


def _arrays(prefix: str, values: Sequence[Value]) -> list[str]:
    return [
        _array(f"size_t {prefix}_bytes", (str(tensor_bytes(value)) for value in values)),
        _array(f"char *const {prefix}_names", (_literal(value.name) for value in values)),
        _array(f"char *const {prefix}_types", (_literal(value.type) for value in values)),
    ]


def _array(declaration: str, items: Iterable[str]) -> str:
    """C has no empty array."""
    return f"static const {declaration}[] = {{{', '.join(items) or 0}}};"


def _literal(text: str) -> str:
    """In UTF-8. A question mark could start a trigraph."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'
