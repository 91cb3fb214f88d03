"""Generate text with DistilGPT2 and a KV cache through TOSA, and check the tokens against PyTorch's.

pip install ".[torch]" transformers
python examples/generate_text.py [PROMPT]
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import tosa_jit.torch

NAME, ROWS, NEW_TOKENS = "distilbert/distilgpt2", 128, 30


class FixedCache(DynamicCache):
    """Keys and values in tensors of ROWS rows, so that every step has the same shapes."""

    def __init__(self, tensors, is_new_row):
        super().__init__()
        self.tensors, self.is_new_row = list(tensors), is_new_row

    def update(self, key, value, layer, *_, **__):
        old = self.tensors[layer]
        self.tensors[layer] = torch.where(self.is_new_row, key, old[0]), torch.where(self.is_new_row, value, old[1])
        return self.tensors[layer]


class Step(torch.nn.Module):
    """From one token, its position and the cache to the next token's scores and the new cache."""

    def __init__(self, model):
        super().__init__()
        self.model, self.rows = model, torch.arange(ROWS, dtype=torch.int32).view(1, 1, 1, ROWS)

    def forward(self, token, position, tensors):
        cache = FixedCache(tensors, (self.rows == position).transpose(2, 3))
        bias = (self.rows > position).float() * -1e4
        scores = self.model(token, position_ids=position, attention_mask=bias, past_key_values=cache).logits
        return scores, cache.tensors


tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME, attn_implementation="eager").eval()
prompt = tokenizer(" ".join(sys.argv[1:]) or "The old lighthouse keeper opened the door and", return_tensors="pt")
tokens = prompt.input_ids[0].tolist()
if len(tokens) + NEW_TOKENS > ROWS:
    sys.exit(f"The prompt has {len(tokens)} tokens, but the cache leaves room for {ROWS - NEW_TOKENS}.")

shape = (1, model.config.n_head, ROWS, model.config.n_embd // model.config.n_head)
cache = [(torch.zeros(shape), torch.zeros(shape)) for _ in range(model.config.n_layer)]
token, position = (torch.zeros(1, 1, dtype=torch.int32) for _ in range(2))
step = tosa_jit.torch.compile(Step(model).eval(), (token, position, cache))
print(step)

for position in range(len(tokens) + NEW_TOKENS - 1):
    scores, cache = step([[tokens[position]]], [[position]], cache)
    if position == len(tokens) - 1:
        tokens.append(scores.argmax().item())
print(tokenizer.decode(tokens))

expected = model.generate(**prompt, max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=None)[0].tolist()
print("PyTorch gives the same tokens." if tokens == expected else f"PyTorch gives: {tokenizer.decode(expected)}")
