"""Embed texts of any length with MiniLM through TOSA, and print how alike they are.

pip install ".[torch]" transformers
python examples/embed_sentences.py [TEXT ...]
"""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

import tosa_jit.torch

NAME = "sentence-transformers/all-MiniLM-L6-v2"
WINDOW = 256  # the tokens that the model was made for. A shorter text is padded, and a longer one is cut into windows.
TEXTS = ["A cat sits on the mat.", "The kitten is resting on a rug.", "Interest rates rose again. " * 100]


class Encoder(torch.nn.Module):
    """The sum of the tokens' vectors. Ids and positions are int32, so that all of it becomes one TOSA graph."""

    def __init__(self):
        super().__init__()
        self.bert = AutoModel.from_pretrained(NAME, add_pooling_layer=False, attn_implementation="eager")
        self.positions = torch.arange(WINDOW, dtype=torch.int32)[None]
        self.segments = torch.zeros_like(self.positions)

    def forward(self, ids, mask):
        bias = (1 - mask[:, None, None]) * -1e4
        hidden = self.bert(ids, attention_mask=bias, position_ids=self.positions, token_type_ids=self.segments)[0]
        return (hidden * mask[..., None]).sum(1)


def embed(encode, text):
    options = {"padding": "max_length", "truncation": True, "return_overflowing_tokens": True}
    tokens = tokenizer(text, max_length=WINDOW, return_tensors="pt", **options)
    windows = zip(tokens.input_ids.split(1), tokens.attention_mask.float().split(1), strict=True)
    return torch.nn.functional.normalize(sum(encode(ids, mask) for ids, mask in windows))


tokenizer, encoder = AutoTokenizer.from_pretrained(NAME), Encoder().eval()
compiled = tosa_jit.torch.compile(encoder, (torch.zeros(1, WINDOW, dtype=torch.int32), torch.ones(1, WINDOW)))
print(compiled)

texts = sys.argv[1:] or TEXTS
vectors, expected = (torch.cat([embed(encode, text) for text in texts]) for encode in (compiled, encoder))
for text, similarities in zip(texts, vectors @ vectors.T, strict=True):
    print(*(f"{similarity:5.2f}" for similarity in similarities), text[:60])
print(f"The greatest difference from PyTorch's vectors is {(vectors - expected).abs().max():.1e}.")
