"""Loads and runs damaged model files under a cap on memory and time. Any other error than a TosaError ends it."""

import faulthandler
import json
import random
import re
import resource
from collections import Counter
from pathlib import Path

import numpy as np

import tosa_jit
from support.files import stateful
from support.workflow import counting
from tosa_jit import Builder, DType, TosaError
from tosa_jit.formats.graph_files import encode_graph, parse_graph

MEMORY_CAP, SECONDS_CAP = 4 << 30, 60
NUMBERS = [0, 1, -1, 2, 7, 64, 255, 65537, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, 10**30]


def quantized():
    b = Builder()
    x = b.pad(b.input("x", DType.INT8, (1, 4, 4, 2)), [0, 0, 1, 1, 1, 1, 0, 0])
    x = b.conv2d(x, np.ones((3, 3, 3, 2), np.int8), np.int32([1, 2, 3]))
    x = b.max_pool2d(b.rescale(x, multiplier=1 << 30, shift=33, dtype=DType.INT8), kernel=(2, 2), stride=(2, 2))
    return b.build(b.argmax(b.reshape(x, [4, 3]), axis=1))


def floating():
    b = Builder()
    x = b.input("x", DType.FP32, (None, 2, 3))
    x = b.concat([b.matmul(x, b.transpose(x, perms=(0, 2, 1))), x], axis=2)
    return b.build(b.reduce_sum(b.gather(b.tile(b.slice(x, [0, 0, 1], [1, 2, 3]), [1, 2, 1]), [[3, 0]]), axis=2))


def mutated(data, is_text, rng):
    data, at, kind = bytearray(data), rng.randrange(len(data)), rng.randrange(6)
    if kind == 0:
        del data[at:]
    elif kind == 1:
        other = rng.randrange(len(data))
        data[at : at + rng.randrange(16)] = data[other : other + rng.randrange(16)]
    elif kind == 2:
        for _ in range(rng.randrange(1, 4)):
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    elif is_text:  # a number changes here, or wherever it stands, which keeps shapes consistent
        found, new = rng.choice(list(re.finditer(rb"\d+", data))), b"%d" % rng.choice(NUMBERS)
        if kind == 3:
            return re.sub(rb"(?<![\d.%i])" + found[0] + rb"(?!\d)", new, bytes(data))
        data[found.start() : found.end()] = new
    else:
        data[at & ~3 : (at & ~3) + 4] = (rng.choice(NUMBERS) % 2**32).to_bytes(4, "little")
    return bytes(data)


def attempt(data, suffix):
    graph = parse_graph(data, Path(f"model{suffix}"), None)
    tosa_jit.validate(graph)
    model = tosa_jit.compile(graph, threads=1)
    if any(node.op == "WHILE_LOOP" for node in graph.walk()) or any(abs(x.size) > 1 << 24 for x in graph.inputs):
        return "compiled"  # a loop may rightly never end
    model.run([np.ones([abs(size) for size in value.shape], value.dtype.numpy) for value in graph.inputs])
    return "ran"


def main(count, seed=0):
    graphs, suffixes = (quantized(), floating(), stateful(), counting()), (".tosa", ".tosa", ".json", ".mlir")
    files = [(b"".join(encode_graph(graph, suffix)), suffix) for graph in graphs for suffix in suffixes]
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    endings = Counter()
    for index in range(seed, seed + count):
        data, suffix = files[index % len(files)]
        faulthandler.dump_traceback_later(SECONDS_CAP, exit=True)
        try:
            endings[attempt(mutated(data, suffix != ".tosa", random.Random(index)), suffix)] += 1
        except TosaError as error:
            endings[type(error).__name__] += 1
        except Exception as error:
            error.add_note(f"in mutation {index}")
            raise
    print(json.dumps(endings))
