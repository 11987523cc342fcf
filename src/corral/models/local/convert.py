"""Converts a Llama-style model from BF16 safetensors to an 8-bit GGUF file, one tensor at a time."""

import json
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from corral.domain.errors import Misconfigured
from corral.domain.json import JsonObject
from corral.models.catalog import Recipe

_Q8 = gguf.GGMLQuantizationType.Q8_0


def convert(source: Path, target: Path, recipe: Recipe) -> None:
    config = json.loads((source / "config.json").read_bytes())
    tensors: dict[str, LocalTensor] = {}
    for shard in sorted(source.glob("*.safetensors")):
        tensors |= SafetensorsLocal(shard).tensors
    writer = gguf.GGUFWriter(target, recipe.architecture)
    _describe(writer, config)
    _add_tokenizer(writer, json.loads((source / "tokenizer.json").read_bytes()), config, recipe)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[recipe.architecture.upper()], config["num_hidden_layers"])
    for name, tensor in tensors.items():
        if tensor.dtype != "BF16" or not (known := names.get_name(name, try_suffixes=(".weight",))):
            raise Misconfigured(f"The tensor {name} is of a kind that Corral cannot convert.")
        if len(tensor.shape) == 1:
            writer.add_tensor_info(known, tensor.shape, np.dtype(np.float32), 4 * tensor.shape[0])
        else:
            rows, row_bytes = gguf.quant_shape_to_byte_shape(tensor.shape, _Q8)
            writer.add_tensor_info(known, (rows, row_bytes), np.dtype(np.uint8), rows * row_bytes, _Q8)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in track(tensors.items(), "Converting", console=Console(stderr=True)):
            values = _values(name, tensor, config)
            writer.write_tensor_data(values if values.ndim == 1 else gguf.quantize(values, _Q8))
    finally:
        writer.close()


def _values(name: str, tensor: LocalTensor, config: JsonObject) -> NDArray[np.float32]:
    # BF16 is the upper half of a float32.
    widened = np.left_shift(tensor.mmap_bytes().view(np.uint16), 16, dtype=np.uint32)
    values = widened.view(np.float32).reshape(tensor.shape)
    if not name.endswith(("q_proj.weight", "k_proj.weight")):
        return values
    # llama.cpp rotates neighbouring pairs, where transformers pairs the two halves of each head.
    heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
    return values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def _describe(writer: gguf.GGUFWriter, config: JsonObject) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: JsonObject, config: JsonObject, recipe: Recipe) -> None:
    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(recipe.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
