"""Writes a small chat model of the Llama family as the GGUF file that llama.cpp serves: to_gguf.py MODEL FILE."""

import json
import sys
from pathlib import Path

import gguf
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

model, target = sys.argv[1:]
config, tokenizer, chat = (
    json.loads(Path(hf_hub_download(model, name)).read_text())
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
)

writer = gguf.GGUFWriter(target, "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

ids = tokenizer["model"]["vocab"]
tokens = sorted(ids, key=ids.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
writer.add_token_merges(tokenizer["model"]["merges"])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
head_size = config["hidden_size"] // config["num_attention_heads"]
for name, weights in load_file(hf_hub_download(model, "model.safetensors")).items():
    if "q_proj" in name or "k_proj" in name:
        # llama.cpp rotates neighbouring rows of a head, where this file pairs its two halves.
        weights = weights.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)
    precision = torch.float16 if weights.dim() == 2 else torch.float32
    writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights.to(precision).numpy())

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
