"""How each engine prepares a job. These functions run in the engine's own process."""

import hashlib
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
OURS = "tosa_jit"
RUNTIMES = ("litert", "onnxruntime", "openvino")
PACKAGES = {
    OURS: "tosa-jit",
    "reference": "tosa-tools",
    "iree": "iree-base-compiler",
    "litert": "ai-edge-litert",
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
}
_TILED = ["--iree-opt-data-tiling", "--iree-llvmcpu-enable-ukernels=all"]
IREE_FLAGS = {
    "O3": ["--iree-opt-level=O3"],
    "tiled": _TILED,
    "im2col": [*_TILED, "--iree-global-opt-use-im2col-for-convs"],
}
_IREE_TARGET = [
    "--iree-input-type=tosa",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]


@dataclass
class Job:
    """A graph with its inputs, and the same network for the runtimes that do not read TOSA.

    `check` takes an engine's name and outputs, and says what is wrong with them, if anything.
    """

    name: str
    graph: Path
    inputs: Sequence[Array]
    check: Callable[[str, Sequence[Array]], str | None]
    macs: int = 0
    twin: Path | None = None
    twin_inputs: Sequence[Array] = ()
    decodes_a_token: bool = False


class Contender(NamedTuple):
    """One process. `variant` is IREE's flag set, or the folder from which tosa_jit is imported."""

    engine: str
    threads: int
    variant: str = ""


class Runner(NamedTuple):
    """`call` is what is timed. `outputs` turns its result into arrays."""

    call: Callable[[], Any]
    outputs: Callable[[Any], Sequence[Array]] = list


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tosa_jit_perf")


def tosa_jit(job: Job, who: Contender) -> Runner:
    import tosa_jit

    model = tosa_jit.compile(job.graph, threads=who.threads)
    return Runner(partial(model.run, list(job.inputs)), lambda outputs: list(outputs.values()))


def execute(job: Job, who: Contender) -> Runner:
    """Load, validate, compile and run at every call, as the reference does."""
    import tosa_jit

    call = partial(tosa_jit.execute, job.graph.read_bytes(), list(job.inputs), threads=who.threads)
    return Runner(call, lambda outputs: list(outputs.values()))


def reference(job: Job, who: Contender) -> Runner:
    import tosa_jit

    os.environ["PATH"] = ""  # on a fatal error the reference starts gdb
    from tosa_tools.tosa_reference_model import GraphStatus, run

    def outputs(result: Any) -> list[Array]:
        if result[1] != GraphStatus.TOSA_VALID:
            raise RuntimeError(f"the reference returned {result[1]}")
        pairs = zip(result[0], tosa_jit.load(job.graph).outputs, strict=True)
        return [np.frombuffer(raw, value.dtype.numpy).reshape(value.shape) for raw, value in pairs]

    return Runner(partial(run, job.graph.read_bytes(), list(job.inputs)), outputs)


def iree(job: Job, who: Contender) -> Runner:
    import iree.runtime as rt

    module_file = _iree_module(job.graph, [*_IREE_TARGET, *IREE_FLAGS[who.variant]])
    rt.flags.parse_flags(f"--task_topology_group_count={who.threads}")
    config = rt.Config("local-task" if who.threads > 1 else "local-sync")
    module = rt.VmModule.mmap(config.vm_instance, str(module_file))
    name = next(name for name in module.function_names if not name.startswith("__") and "$" not in name)
    function = rt.load_vm_module(module, config)[name]
    call = partial(function, *(rt.asdevicearray(config.device, array) for array in job.inputs))
    return Runner(call, lambda found: [x.to_host() for x in (found if isinstance(found, tuple | list) else [found])])


def _iree_module(graph: Path, flags: list[str]) -> Path:
    """Compile once for each graph, version, CPU and flag set. A refusal is remembered too."""
    from llvmlite.binding import get_host_cpu_features

    facts = [version(PACKAGES["iree"]), get_host_cpu_features().flatten(), *flags]
    folder = cache_folder()
    module = folder / f"{hashlib.sha256(graph.read_bytes() + repr(facts).encode()).hexdigest()[:32]}.vmfb"
    refusal, tools = module.with_suffix(".txt"), Path(sysconfig.get_path("scripts"))
    if not module.exists() and not refusal.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            text, compiled = Path(scratch, "m.mlir"), Path(scratch, "m.vmfb")
            subprocess.run([tools / "tosa-translate", "--deserialize", graph, "-o", text], check=True)
            done = subprocess.run([tools / "iree-compile", text, *flags, "-o", compiled], capture_output=True)
            if done.returncode == 0:
                compiled.replace(module)
            elif b"error: " in done.stderr:
                refusal.write_bytes(done.stderr.partition(b"error: ")[2][:200])
            else:
                done.check_returncode()
    if refusal.exists():
        raise RuntimeError(f"iree-compile: {refusal.read_text(errors='replace')}")
    return module


def _as(array: Array, dtype: Any) -> Array:
    """TOSA carries uint8 as the bits of an int8."""
    return array.view(np.uint8) if array.dtype == np.int8 and dtype == np.uint8 else array


def litert(job: Job, who: Contender) -> Runner:
    from ai_edge_litert.interpreter import Interpreter

    model = Interpreter(str(job.twin), num_threads=who.threads)
    model.allocate_tensors()
    feeds = [(x["index"], _as(a, x["dtype"])) for x, a in zip(model.get_input_details(), job.twin_inputs, strict=True)]
    results = [x["index"] for x in model.get_output_details()]

    def call() -> list[Array]:
        for index, array in feeds:
            model.set_tensor(index, array)
        model.invoke()
        return [model.get_tensor(index) for index in results]

    return Runner(call)


def onnxruntime(job: Job, who: Contender) -> Runner:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = who.threads, 1
    # Without VNNI its fastest int8 kernels saturate. They stay on: the peer gets its best time.
    session = ort.InferenceSession(str(job.twin), options, providers=["CPUExecutionProvider"])
    feeds = {x.name: array for x, array in zip(session.get_inputs(), job.twin_inputs, strict=True)}
    return Runner(partial(session.run, None, feeds))


def openvino(job: Job, who: Contender) -> Runner:
    # Importing the converter sends a usage event. With these entries neither it nor the sender can be imported.
    sys.modules.update(dict.fromkeys(["openvino_telemetry", "openvino.tools.ovc"]))  # type: ignore[arg-type]
    import openvino as ov

    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": who.threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than the others
    }
    model = ov.Core().compile_model(str(job.twin), "CPU", config)
    arrays = [_as(a, x.element_type.to_dtype()) for x, a in zip(model.inputs, job.twin_inputs, strict=True)]
    call = partial(model.create_infer_request().infer, arrays, share_inputs=True)
    return Runner(call, lambda outputs: list(outputs.values()))


def numpy(job: Job, who: Contender) -> Runner:
    import tosa_jit
    from perf.equivalents import equivalent

    return Runner(equivalent(tosa_jit.load(job.graph), job.inputs))


def copy(job: Job, who: Contender) -> Runner:
    """Read and write, on one thread, as many bytes as the graph's inputs and outputs hold together."""
    import tosa_jit

    graph = tosa_jit.load(job.graph)
    size = sum(x.size * x.dtype.numpy.itemsize for x in (*graph.inputs, *graph.outputs)) // 2
    return Runner(partial(np.copyto, np.empty(size, np.uint8), np.ones(size, np.uint8)), lambda _: [])


LOADERS = {f.__name__: f for f in (tosa_jit, execute, reference, iree, litert, onnxruntime, openvino, numpy, copy)}
