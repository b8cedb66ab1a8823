"""Runs the files that write.tc made under a peer, which must give tensorc's results. usage: with_peer.py PEER FOLDER

The peer is `onnx` or `mindspore`. MindSpore then writes its own files of the models, for read.tc.
"""

import pathlib
import sys

import numpy as np


def with_onnx(path):
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


def with_mindspore(path):
    import mindspore as ms

    ms.set_context(mode=ms.GRAPH_MODE)
    cell = ms.nn.GraphCell(ms.load(path))
    return lambda x: cell(ms.Tensor(x)).asnumpy()


def write_theirs(folder):
    import mindspore as ms
    from models import CONTROL, MODELS, make, sample

    for name, (cls, shape) in (MODELS | CONTROL).items():
        net, x = make(cls), sample(2, *shape)
        ms.export(net, ms.Tensor(x), file_name=f"{folder}/{name}", file_format="MINDIR")
        np.save(f"{folder}/{name}.npy", net(ms.Tensor(x)).asnumpy())
        if name in MODELS:
            dynamic = ms.Tensor(shape=(None, *shape), dtype=ms.float32)
            ms.export(net, dynamic, file_name=f"{folder}/{name}-dynamic", file_format="MINDIR")


peer, folder = sys.argv[1], pathlib.Path(sys.argv[2])
paths, failures = sorted(folder.glob("*.onnx" if peer == "onnx" else "*.mindir")), 0
for path in paths:
    try:
        run = (with_onnx if peer == "onnx" else with_mindspore)(str(path))
        arrays = list(np.load(path.with_suffix(".npz")).values())
        for x, expected in zip(arrays[::2], arrays[1::2]):
            np.testing.assert_allclose(run(x), expected, rtol=1e-4, atol=1e-4)
    except Exception as error:
        failures += 1
        print(f"{path.name}: {str(error)[:500]}", flush=True)
print(f"{len(paths) - failures} of {len(paths)} files agree under {peer}", flush=True)
if peer == "mindspore":
    write_theirs(folder / "theirs")
sys.exit(failures > 0 or not paths)
