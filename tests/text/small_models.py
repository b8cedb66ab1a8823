"""Writes tiny models in the published layouts. Their weights follow a formula, so a peer can be given the same."""

import json

import numpy as np
from pipelines import BYTE_LETTERS, BYTE_MERGES, PIPELINES, bpe, bytes_as_letters, file

TEMPLATE = "{% for m in messages %}{{ m.role[0] + m.content }}<e>{% endfor %}{{ 'a' if add_generation_prompt }}"


def write(folder, shapes, files, save):
    draw = np.random.RandomState(0)
    weights = {name: draw.randn(*shape) * shape[-1] ** -0.5 + (len(shape) == 1) for name, shape in shapes.items()}
    save({name: value.astype(np.float32) for name, value in weights.items()}, f"{folder}/model.safetensors")
    for name, contents in files.items():
        with open(f"{folder}/{name}.json", "w") as out:
            json.dump(contents, out)


def write_llama(folder, save):
    tokenizer = file(bpe(BYTE_LETTERS, BYTE_MERGES), [("<e>", ["special"])], pre_tokenizer=bytes_as_letters())
    end = tokenizer["added_tokens"][0]["id"]
    config = {"model_type": "llama", "vocab_size": end + 1, "eos_token_id": end, "hidden_size": 32}
    config |= {"intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    config |= {"rms_norm_eps": 1e-5, "rope_theta": 100, "rope_scaling": None, "tie_word_embeddings": True}
    layer = {"input_layernorm": (32,), "post_attention_layernorm": (32,), "mlp.down_proj": (32, 64)}
    layer |= {f"self_attn.{name}_proj": (rows, 32) for name, rows in zip("qkvo", (32, 16, 16, 32))}
    layer |= {"mlp.gate_proj": (64, 32), "mlp.up_proj": (64, 32)}
    shapes = {f"layers.{index}.{name}": shape for index in range(2) for name, shape in layer.items()}
    shapes |= {"embed_tokens": (end + 1, 32), "norm": (32,)}
    files = {"config": config, "tokenizer": tokenizer | {"decoder": bytes_as_letters()}}
    files["tokenizer_config"] = {"chat_template": TEMPLATE}
    write(folder, {f"model.{name}.weight": shape for name, shape in shapes.items()}, files, save)


def write_minilm(folder, save):
    config = {"model_type": "bert", "vocab_size": 90, "hidden_size": 384, "intermediate_size": 8}
    config |= {
        "num_hidden_layers": 1,
        "num_attention_heads": 12,
        "max_position_embeddings": 32,
        "layer_norm_eps": 1e-12,
    }
    layer = {f"attention.{name}": (384, 384) for name in ("self.query", "self.key", "self.value", "output.dense")}
    layer |= {"intermediate.dense": (8, 384), "output.dense": (384, 8)}
    layer |= {"attention.output.LayerNorm": (384,), "output.LayerNorm": (384,)}
    layers = {f"encoder.layer.0.{name}": shape for name, shape in layer.items()} | {"embeddings.LayerNorm": (384,)}
    shapes = {f"{name}.weight": shape for name, shape in layers.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    for table, rows in (("word", 90), ("position", 32), ("token_type", 2)):
        shapes[f"embeddings.{table}_embeddings.weight"] = rows, 384
    write(folder, shapes, {"config": config, "tokenizer": PIPELINES["word pieces"]}, save)
