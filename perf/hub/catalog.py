"""The pretrained networks. This module needs no PyTorch."""

from typing import NamedTuple


class Network(NamedTuple):
    """`task` is a function of `perf.hub.tasks`, and `source` a repository on Hugging Face."""

    task: str
    source: str
    is_int8: bool = False


_MINILM, _RESNET, _GPT2 = "sentence-transformers/all-MiniLM-L6-v2", "microsoft/resnet-50", "distilbert/distilgpt2"

NETWORKS = {
    "bert_base_fp32": Network("encode_text", "google-bert/bert-base-uncased"),
    "distilgpt2_decode_fp32": Network("decode", _GPT2),
    "distilgpt2_prefill_fp32": Network("prefill", _GPT2),
    "minilm_fp32": Network("encode_text", _MINILM),
    "minilm_int8": Network("encode_text", _MINILM, is_int8=True),
    "resnet50_fp32": Network("classify_image", _RESNET),
    "resnet50_int8": Network("classify_image", _RESNET, is_int8=True),
    "smollm2_decode_fp32": Network("decode", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "t5_small_fp32": Network("translate", "google-t5/t5-small"),
    "vit_base_fp32": Network("classify_image", "google/vit-base-patch16-224"),
    "whisper_encoder_fp32": Network("encode_speech", "openai/whisper-tiny"),
}
