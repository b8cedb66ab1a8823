"""Has the `onnx` package write out its node tests whose inputs and outputs are tensors of tensorc's dtypes.

usage: write_node_tests.py FOLDER. Each test gives NAME.onnx, and NAME.values: a model whose initializers are the inputs
and then the outputs, and whose metadata has the tolerances.
"""

import pathlib
import sys
import warnings

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

DTYPES = set(range(1, 17)) - {onnx.TensorProto.STRING}

folder = pathlib.Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
warnings.simplefilter("ignore")
for case in collect_testcases(None):
    graph = case.model.graph
    if all(value.type.tensor_type.elem_type in DTYPES for value in (*graph.input, *graph.output)):
        inputs, outputs = case.data_sets[0]
        values = [
            value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
            for value in (*inputs, *outputs)
        ]
        holder = helper.make_model(helper.make_graph([], "values", [], [], values))
        helper.set_model_props(holder, {"inputs": str(len(inputs)), "rtol": str(case.rtol), "atol": str(case.atol)})
        (folder / f"{case.name}.onnx").write_bytes(case.model.SerializeToString())
        (folder / f"{case.name}.values").write_bytes(holder.SerializeToString())
