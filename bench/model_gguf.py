"""As a script, writes a decoder in llama.cpp's Q8_0 beside its weights, unless that is done. It has no vocabulary."""

import json
import sys
from pathlib import Path


def gguf_path(folder):
    return Path(folder) / ".bench/q8_0.gguf"


def describe_gpt2(writer, config):
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    return config["n_layer"]


def describe_llama(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    return config["num_hidden_layers"]


def as_llama_cpp_has_it(name, array, config):
    """Its matrices are [outputs, inputs], and its rotary pairs are neighbours rather than half a head apart."""
    if ".c_" in name:
        return array.T
    if ".q_proj." in name or ".k_proj." in name:
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        return array.reshape(-1, 2, half, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
    return array


def convert(folder):
    import gguf
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_text())
    family, draft = config["model_type"], gguf_path(folder).with_suffix(".draft")
    writer = gguf.GGUFWriter(draft, family)
    layers = {"gpt2": describe_gpt2, "llama": describe_llama}[family](writer, config)
    writer.add_block_count(layers)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names, q8_0 = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], layers), gguf.GGMLQuantizationType.Q8_0
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.endswith(".attn.bias"):  # GPT-2's causal mask
            continue
        array = as_llama_cpp_has_it(name, tensor.float().numpy(), config).copy()
        name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if array.ndim == 2 and name != "position_embd.weight":
            writer.add_tensor(name, gguf.quantize(array, q8_0), raw_dtype=q8_0)
        else:
            writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.rename(gguf_path(folder))


if __name__ == "__main__" and not gguf_path(sys.argv[1]).exists():
    print(f"Converting {Path(sys.argv[1]).name} for llama.cpp", file=sys.stderr)
    convert(Path(sys.argv[1]))
