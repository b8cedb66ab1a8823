"""Decode a token, and read a prompt, under tensorc and llama.cpp, in each type of weight.

usage: PYTHON beside_llama_cpp.py TENSORC FOLDER

The model has SmolLM2-135M's shape and random weights. FOLDER keeps its GGUF files. The two take turns, and a cell is
the best of those rounds, in milliseconds: of the median step at 256 cached tokens, and of the time for 256 tokens.
"""

import ctypes
import json
import logging
import os
import pathlib
import re
import statistics
import subprocess
import sys
import time

import gguf
import llama_cpp as cpp
import numpy as np

TENSORC, FOLDER, HERE = sys.argv[1], pathlib.Path(sys.argv[2]), pathlib.Path(__file__).parent
WIDTH, LAYERS, HEADS, GROUPS, HIDDEN, VOCABULARY = 576, 30, 9, 3, 1536, 49152
TOKENS, ROUNDS = 256, 3

# For each, llama.cpp's type of file and tensorc's arguments.
KINDS = {
    "float32": (cpp.LLAMA_FTYPE_ALL_F32, ["float32"]),
    "bfloat16": (cpp.LLAMA_FTYPE_MOSTLY_BF16, ["bfloat16"]),
    "float16": (cpp.LLAMA_FTYPE_MOSTLY_F16, ["float16"]),
    "8 bits": (cpp.LLAMA_FTYPE_MOSTLY_Q8_0, ["float32", "8"]),
    "4 bits": (cpp.LLAMA_FTYPE_MOSTLY_Q4_0, ["float32", "4"]),
}


def write_model(path):
    writer, size = gguf.GGUFWriter(path, "llama"), WIDTH // HEADS
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(GROUPS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(size)
    writer.add_rope_freq_base(10000.0)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    layer = {"attn_norm": (WIDTH,), "attn_q": (WIDTH, WIDTH), "attn_output": (WIDTH, WIDTH), "ffn_norm": (WIDTH,)}
    layer |= {"attn_k": (GROUPS * size, WIDTH), "attn_v": (GROUPS * size, WIDTH)}
    layer |= {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    shapes = {"token_embd": (VOCABULARY, WIDTH), "output_norm": (WIDTH,)}
    shapes |= {f"blk.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.standard_normal(shape, np.float32) * np.float32(shape[-1] ** -0.5))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def converted(original, file_type):
    path, options = FOLDER / f"type-{file_type}.gguf", cpp.llama_model_quantize_default_params()
    options.ftype, options.pure = file_type, True
    assert path.exists() or cpp.llama_model_quantize(bytes(original), bytes(path), ctypes.byref(options)) == 0
    return path


def their_times(path):
    model = cpp.llama_model_load_from_file(bytes(path), cpp.llama_model_default_params())
    options = cpp.llama_context_default_params()
    options.n_threads = options.n_threads_batch = len(os.sched_getaffinity(0))
    context = cpp.llama_init_from_model(model, options)
    ids = (cpp.llama_token * TOKENS)(*range(TOKENS))

    def milliseconds(cached):
        cpp.llama_memory_seq_rm(cpp.llama_get_memory(context), 0, cached, -1)
        start = time.perf_counter()
        assert cpp.llama_decode(context, cpp.llama_batch_get_one(ids, TOKENS - cached)) == 0
        cpp.llama_get_logits(context)
        return (time.perf_counter() - start) * 1e3

    prompt = min(milliseconds(0) for _ in range(4))
    decode = statistics.median(milliseconds(TOKENS - 1) for _ in range(100))
    cpp.llama_free(context)
    cpp.llama_model_free(model)
    return decode, prompt


def our_times(original, arguments):
    def output(*command):
        return subprocess.check_output([TENSORC, "--device", "cpu", *command, *arguments], text=True)

    decode = output(HERE / "../models/with_mindspore.py", "llama-decode", "graph", "cpu")
    prompt = output(HERE / "llama.py", "prompt", original, FOLDER / "ids.txt")
    return json.loads(decode)["step_ms"], float(re.search(r"in (\d+) ms", prompt)[1])


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    original = FOLDER / "original.gguf"
    if not original.exists():
        write_model(original)
    (FOLDER / "ids.txt").write_text(" ".join(map(str, range(TOKENS))))
    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL + 1)
    cpp.llama_backend_init()
    print(f"{'':10}" + "".join(f"{task:>10}{'llama.cpp':>11}{'speed-up':>10}" for task in ("decode", "prompt")))
    for name, (file_type, arguments) in KINDS.items():
        path = converted(original, file_type)
        best = np.min([(our_times(original, arguments), their_times(path)) for _ in range(ROUNDS)], 0)
        cells = [f"{ours:10.1f}{theirs:11.1f}{theirs / ours:10.2f}" for ours, theirs in best.T]
        print(f"{name:10}" + "".join(cells), flush=True)


main()
