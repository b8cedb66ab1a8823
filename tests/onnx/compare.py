"""Runs MiniLM, ResNet-50 and MobileNetV2 under tensorc and ONNX Runtime, and then fine-tunes MiniLM.

usage: compare.py TENSORC FOLDER [THREADS]. MiniLM is downloaded, and the others are exported from PyTorch into FOLDER.
It fails if the outputs differ by more than 1e-4, or if the loss does not fall. Times are the least of several rounds.
"""

import os
import pathlib
import subprocess
import sys
import timeit

import numpy as np
import onnxruntime

HERE = pathlib.Path(__file__).parent
tensorc, folder = sys.argv[1], pathlib.Path(sys.argv[2])
threads = int(sys.argv[3]) if sys.argv[3:] else len(os.sched_getaffinity(0))
random = np.random.default_rng(0)


def exported(name):
    """With PyTorch's own initial weights, and batch statistics that keep the activations near 1."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        sys.path.insert(0, str(HERE.parent / "models"))
        sys.argv[1:] = ["resnet-infer", "eager", "cpu", "float32"]
        import torch
        import with_torch

        torch.manual_seed(0)
        net, images = torch.nn.Sequential(*getattr(with_torch, name)()), torch.randn(2, 3, 224, 224)
        torch.optim.swa_utils.update_bn([images], net)
        torch.onnx.export(net.eval(), (images[:1],), path, input_names=["x"], verbose=False)
    return path


def downloaded():
    path = folder / "minilm.onnx"
    if not path.exists():
        from huggingface_hub import hf_hub_download

        path.symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return path


def sentences(batch, length):
    ids = random.integers(1000, 30000, (batch, length))
    mask = np.ones_like(ids)
    mask[-1, -length // 4 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def under_tensorc(*arguments):
    command = [tensorc, "--device", "cpu", "--threads", str(threads), HERE / "run_model.tc", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def under_onnxruntime(path, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, feed)[0], min(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=15))


folder.mkdir(parents=True, exist_ok=True)
image = {"x": random.standard_normal((1, 3, 224, 224), np.float32)}
cases = {"ResNet-50": (exported("resnet"), image), "MobileNetV2": (exported("mobilenet"), image)}
cases |= {f"MiniLM {b} x {n}": (downloaded(), sentences(b, n)) for b, n in ((1, 16), (1, 128), (8, 128))}
errors = []
print(f"{'':16} {'tensorc':>10} {'ORT':>10} {'ratio':>6} {'difference':>11} {'largest':>8}")
for name, (path, feed) in cases.items():
    np.savez(folder / "inputs.npz", **feed)
    wanted, theirs = under_onnxruntime(path, feed)
    ours = float(under_tensorc(path, folder / "inputs.npz", folder / "output.npy"))
    errors.append(abs(np.load(folder / "output.npy") - wanted).max())
    print(
        f"{name:16} {ours * 1e3:7.2f} ms {theirs * 1e3:7.2f} ms {ours / theirs:6.2f} {errors[-1]:11.1e} {abs(wanted).max():8.1f}"
    )

np.savez(folder / "inputs.npz", **sentences(4, 16))
losses = [float(loss) for loss in under_tensorc(downloaded(), folder / "inputs.npz").split()]
print("MiniLM's loss:", *[f"{loss:.3f}" for loss in losses])
sys.exit(not (all(error <= 1e-4 for error in errors) and losses[-1] < losses[0]))
