"""node_tests.py FOLDER: writes the node tests of the installed onnx package, laid out as in libonnx-testdata."""

import pathlib
import sys

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases


def as_proto(value):
    return value if isinstance(value, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(value))


for case in collect_testcases(None):
    folder = pathlib.Path(sys.argv[1], case.name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    graph = case.model.graph
    if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
        continue
    for number, data in enumerate(case.data_sets):
        runs = folder / f"test_data_set_{number}"
        runs.mkdir(exist_ok=True)
        for kind, values in zip(("input", "output"), data):
            for i, value in enumerate(values):
                (runs / f"{kind}_{i}.pb").write_bytes(as_proto(value).SerializeToString())
