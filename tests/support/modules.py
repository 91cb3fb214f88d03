"""Small PyTorch modules, and ExecuTorch's own way to lower and run them."""

import torch
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch import nn


class Swapping(nn.Module):
    """ExecuTorch gives this delegate its inputs in the order b, a."""

    def forward(self, a, b):
        return b.relu() * 2 - a, {"exp": a.exp()}


class Embedding(nn.Module):
    """With int64 ids, its first and last operators stay outside TOSA."""

    def __init__(self):
        super().__init__()
        self.table, self.linear = nn.Embedding(10, 4), nn.Linear(4, 3)

    def forward(self, ids):
        scores = self.linear(self.table(ids))
        return scores, scores.argmax(-1)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def convolution():
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)).eval()


def lowered(program, spec):
    partitioner, config = TOSAPartitioner(TosaCompileSpec(spec)), EdgeCompileConfig(_check_ir_validity=False)
    return to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config)


def on_reference_model(manager, *inputs):
    with torch.no_grad(), TosaReferenceModelDispatch():
        return manager.exported_program().module()(*inputs)
