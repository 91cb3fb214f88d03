"""Run PyTorch modules and exported programs through TOSA. ExecuTorch's Arm backend lowers them."""

from importlib.util import find_spec

from tosa_jit.extras import install_advice

if missing := [name for name in ("torch", "executorch", "tosa_serializer") if find_spec(name) is None]:
    raise ModuleNotFoundError(f"tosa_jit.torch needs {', '.join(missing)}; {install_advice('torch')}", name=missing[0])

from tosa_jit.torch.compiled import CompiledModule, compile
from tosa_jit.torch.lowering import quantize

__all__ = ["CompiledModule", "compile", "quantize"]
