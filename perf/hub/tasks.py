"""Each task wraps a model of `transformers` as a module of fixed shapes, and makes inputs for it.

TOSA 1.0 has no int64, and an operator on it would stay in PyTorch. So tokens are int32, and a module gives its model
the positions and the attention bias, which the model would otherwise compute in int64.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from sklearn.datasets import load_sample_images
from torch import Tensor, nn

TOKENS = 128  # of a text or a prompt
TRANSLATED_TOKENS = 32
CACHE_ROWS = 256
SAMPLES = 8
_HIDDEN = -1e4  # the bias of a token that attention must not see
_HIDDEN_PADDING = -30.0  # less, so that int8 scores keep their precision
_PROSE = Path(__file__).resolve().parents[2] / "LICENSE"


class Task(NamedTuple):
    """The module takes the values of a sample and returns a tuple. The first sample is timed, and all calibrate."""

    module: nn.Module
    samples: list[dict[str, Tensor]]


class _Wrapper(nn.Module):
    """Constants are buffers, so that they change their type with the module."""

    def __init__(self, model: nn.Module, **constants: Tensor) -> None:
        super().__init__()
        self.model = model
        for name, constant in constants.items():
            self.register_buffer(name, constant)


def _load(kind: Any, source: str, **options: Any) -> Any:
    return kind.from_pretrained(source, dtype=torch.float32, **options)


def _passages(source: str) -> list[Tensor]:
    """Real English, as rows of TOKENS tokens."""
    tokenizer, words = transformers.AutoTokenizer.from_pretrained(source), _PROSE.read_text().split()
    texts = [" ".join(words[TOKENS * k : TOKENS * (k + 1)]) for k in range(SAMPLES)]
    return list(tokenizer(texts, truncation=True, max_length=TOKENS, return_tensors="pt").input_ids.int().split(1))


def _positions(count: int) -> Tensor:
    return torch.arange(count, dtype=torch.int32)[None]


def _causal_bias(count: int) -> Tensor:
    return torch.full((count, count), _HIDDEN).triu(1)[None, None]


def _padded_texts(source: str) -> list[dict[str, Tensor]]:
    """The first text is whole, and each other has more padding than the one before."""
    masks = [_positions(TOKENS) < TOKENS - k * TOKENS // SAMPLES for k in range(SAMPLES)]
    return [{"ids": ids * mask, "mask": mask.float()} for ids, mask in zip(_passages(source), masks, strict=True)]


def _mask_bias(mask: Tensor, hidden: float = _HIDDEN_PADDING) -> Tensor:
    """A mask is 1 for the tokens that attention sees, and 0 for the others."""
    return (1 - mask[:, None, None]) * hidden


class _TextEncoder(_Wrapper):
    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor]:
        fixed = {"position_ids": self.positions, "token_type_ids": self.segments}
        return (self.model(ids, attention_mask=_mask_bias(mask), **fixed).last_hidden_state,)


def encode_text(source: str) -> Task:
    """A vector for each token of a text."""
    model, positions = _load(transformers.AutoModel, source, add_pooling_layer=False), _positions(TOKENS)
    return Task(_TextEncoder(model, positions=positions, segments=torch.zeros_like(positions)), _padded_texts(source))


class _Translator(_Wrapper):
    def forward(self, ids: Tensor, mask: Tensor, translated: Tensor) -> tuple[Tensor]:
        decoder = {"decoder_input_ids": translated, "decoder_attention_mask": self.causal_bias}
        return (self.model(ids, attention_mask=_mask_bias(mask), use_cache=False, **decoder).logits,)


def translate(source: str) -> Task:
    """T5's encoder on a text, and its decoder on all tokens of a translation at once."""
    model = _load(transformers.AutoModelForSeq2SeqLM, source)
    for stack, count in ((model.encoder, TOKENS), (model.decoder, TRANSLATED_TOKENS)):
        _fix_position_bias(stack.block[0].layer[0].SelfAttention, count)
    samples = [text | {"translated": text["ids"][:, :TRANSLATED_TOKENS].clone()} for text in _padded_texts(source)]
    return Task(_Translator(model, causal_bias=_causal_bias(TRANSLATED_TOKENS)), samples)


def _fix_position_bias(attention: Any, count: int) -> None:
    attention.register_buffer("fixed_bias", attention.compute_bias(count, count).detach().contiguous())
    attention.compute_bias = lambda *_, **__: attention.fixed_bias


class _Cache(transformers.DynamicCache):
    """The keys and the values of each layer in turn, in `tensors`. `store(index, rows)` gives one of them."""

    def __init__(self, store: Callable[[int, Tensor], Tensor]) -> None:
        super().__init__()
        self.store = store
        self.tensors: list[Tensor] = []

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> Sequence[Tensor]:
        self.tensors += [self.store(2 * layer, keys), self.store(2 * layer + 1, values)]
        return self.tensors[-2:]


def _predict(model: Any, ids: Tensor, positions: Tensor, bias: Tensor, cache: _Cache) -> tuple[Tensor, ...]:
    found = model.base_model(ids, position_ids=positions, attention_mask=bias, past_key_values=cache)
    return model.lm_head(found.last_hidden_state[:, -1]), *cache.tensors


class _Prefill(_Wrapper):
    def forward(self, ids: Tensor) -> tuple[Tensor, ...]:
        return _predict(self.model, ids, self.positions, self.causal_bias, _Cache(lambda _, rows: rows))


def prefill(source: str) -> Task:
    """From a prompt to the scores of the next token, and the prompt's keys and values."""
    model = _load(transformers.AutoModelForCausalLM, source)
    module = _Prefill(model, positions=_positions(TOKENS), causal_bias=_causal_bias(TOKENS))
    return Task(module, [{"ids": ids} for ids in _passages(source)])


class _Decode(_Wrapper):
    def forward(self, token: Tensor, position: Tensor, mask: Tensor, *cached: Tensor) -> tuple[Tensor, ...]:
        def store(index: int, row: Tensor) -> Tensor:
            return torch.ops.aten.index_put(cached[index], [None, None, position], row)

        return _predict(self.model, token, position[None], _mask_bias(mask, _HIDDEN), _Cache(store))


def decode(source: str) -> Task:
    """From a token and a cache that holds a prompt to the scores of the next token, and the whole new cache."""
    reader, prompts = prefill(source)
    scores, *cached = reader(prompts[0]["ids"])
    sample = {"token": scores.argmax(-1, keepdim=True).int(), "position": torch.tensor([TOKENS], dtype=torch.int32)}
    sample["mask"] = (_positions(CACHE_ROWS) <= TOKENS).float()
    for index, rows in enumerate(cached):
        sample[f"cache{index}"] = nn.functional.pad(rows, (0, 0, 0, CACHE_ROWS - TOKENS)).contiguous()
    return Task(_Decode(reader.model), [sample])


class _FirstResult(_Wrapper):
    def forward(self, x: Tensor) -> tuple[Tensor]:
        return (self.model(x)[0],)


def classify_image(source: str) -> Task:
    """The scores of the classes, for squares cut from the two photographs that come with scikit-learn."""
    side, step = 224, 60
    photos = [torch.tensor(photo).permute(2, 0, 1)[None].float() for photo in load_sample_images().images]
    photos = [(photo - photo.mean()) / photo.std() for photo in photos]
    corners = range(0, step * SAMPLES // len(photos), step)
    squares = [photo[..., at : at + side, 2 * at : 2 * at + side] for at in corners for photo in photos]
    # Under its own name, this attention gets a mask that hides nothing and is computed in int64.
    transformers.AttentionInterface.register("unmasked", transformers.AttentionInterface()["sdpa"])
    model = _load(transformers.AutoModelForImageClassification, source, attn_implementation="unmasked")
    return Task(_FirstResult(model), [{"image": square.contiguous()} for square in squares])


def encode_speech(source: str) -> Task:
    """Whisper's encoder on the spectrogram of 30 seconds of noise."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(source)
    sound = np.random.default_rng(0).normal(0, 0.1, extractor.n_samples)
    spectrogram = extractor(sound, sampling_rate=extractor.sampling_rate, return_tensors="pt").input_features
    encoder = _load(transformers.AutoModel, source).encoder
    encoder.embed_positions.register_forward_pre_hook(lambda _, arguments: arguments[0].int())
    return Task(_FirstResult(encoder), [{"spectrogram": spectrogram}])
