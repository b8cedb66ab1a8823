"""Run the GPT-2 and ResNet-18 examples beside transformers and timm, on the published weights, which are downloaded.

usage: pretrained.py TENSORC. Exits with 1 if the tokens or the logits differ.
"""

import json
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from pretrained_tensorc import best_of

HERE = pathlib.Path(__file__).resolve().parent
PROMPT, TOKENS, ROUNDS = "Alan Turing theorized that computers would one day become", 50, 3


def under_tensorc(*arguments):
    command = [sys.argv[1], "--device", "cpu", HERE / "pretrained_tensorc.py", *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def gpt2():
    for name in ("config.json", "vocab.json", "merges.txt", "tokenizer.json", "model.safetensors"):
        weights = pathlib.Path(hf_hub_download("openai-community/gpt2", name))
    ours = under_tensorc("gpt2", weights.parent, PROMPT, TOKENS, ROUNDS)
    model = transformers.GPT2LMHeadModel.from_pretrained(weights.parent)
    prompt = transformers.GPT2Tokenizer.from_pretrained(weights.parent)(PROMPT, return_tensors="pt")
    seconds, ids = best_of(ROUNDS, lambda: model.generate(**prompt, max_new_tokens=TOKENS, pad_token_id=0))
    agrees = ids[0].tolist() == ours["ids"]
    print(f"GPT-2: {TOKENS} greedy tokens {'agree' if agrees else 'DIFFER'}")
    print(f"  tokens a second: {TOKENS / ours['seconds']:.1f}, against {TOKENS / seconds:.1f} with transformers")
    print(f"  peak memory once loaded: {ours['peak'] / weights.stat().st_size:.2f} times the file")
    return agrees


def resnet18():
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model = timm.create_model("resnet18", checkpoint_path=weights).eval()
    image = np.random.RandomState(0).randn(1, 3, 224, 224).astype(np.float32)
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, image)
        ours = under_tensorc("resnet18", weights, file.name, 20 * ROUNDS)
    seconds, logits = best_of(20 * ROUNDS, lambda: model(torch.from_numpy(image)))
    gap = np.abs(logits.numpy() - ours["logits"]).max()
    print(f"ResNet-18: the logits differ by at most {gap:.1e}")
    print(f"  milliseconds an image: {ours['seconds'] * 1e3:.1f}, against {seconds * 1e3:.1f} with timm")
    return gap < 1e-3


with torch.inference_mode():
    sys.exit(not all([gpt2(), resnet18()]))
