"""Quantize ResNet-18 to int8, run it through TOSA, and compare its predictions with the float network's.

pip install ".[torch]" transformers pillow
python examples/quantize_resnet.py PICTURE ...
"""

import sys

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoModelForImageClassification

import tosa_jit.torch

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # of ImageNet


def load_picture(path):
    pixels = np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (224, 224)), np.float32) / 255
    return torch.from_numpy((pixels - MEAN) / DEVIATION).permute(2, 0, 1)[None].contiguous()


paths = sys.argv[1:] or sys.exit(__doc__)
pictures = [load_picture(path) for path in paths]
network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-18").eval()

quantized = tosa_jit.torch.compile(tosa_jit.torch.quantize(network, pictures))
print(quantized)

labels, agreed = network.config.id2label, 0
for path, picture in zip(paths, pictures, strict=True):
    in_float, in_int8 = (run(picture).logits.argmax().item() for run in (network, quantized))
    agreed += in_float == in_int8
    print(f"{path}: float says '{labels[in_float]}', int8 says '{labels[in_int8]}'")
print(f"They agree on {agreed} of {len(paths)} pictures.")
