"""What `perf hub` exports is a model that tosa_jit and ONNX Runtime both run rightly. Nothing is downloaded."""

from importlib import import_module
from pathlib import Path

import pytest
import torch

for needed in ("onnxruntime", "onnxscript", "sklearn", "transformers"):
    pytest.importorskip(needed)


class Crossed(torch.nn.Module):
    """It reads its arguments, and computes its results, in the opposite of their order. All have one shape."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(16, 16)

    def forward(self, first, second):
        early = self.linear(second)
        return early + first, early


@pytest.mark.parametrize("is_int8", [False, True], ids=["fp32", "int8"])
def test_the_graph_and_its_twin_give_the_expected_outputs(is_int8, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2])
    export, engines, zoo = (import_module(f"perf.{name}") for name in ("hub.export", "engines", "zoo"))
    torch.manual_seed(0)
    samples = [{"first": torch.randn(4, 16), "second": 3 * torch.rand(4, 16)} for _ in range(4)]
    with torch.no_grad():
        export.write(tmp_path, export.Network("", "", is_int8), export.tasks.Task(Crossed(), samples))

    job = zoo.read_job(tmp_path)
    assert job.macs == 4 * 16 * 16
    for engine in ("tosa_jit", "onnxruntime"):
        runner = engines.LOADERS[engine](job, engines.Contender(engine, 1))
        outputs = runner.outputs(runner.call())
        assert job.check(engine, outputs) is None
        assert job.check(engine, outputs[::-1])
