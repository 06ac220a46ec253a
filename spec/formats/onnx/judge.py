"""judge.py FOLDER: puts N.onnx, for each N, to onnx.checker and ONNX Runtime, and prints a verdict for each.

N.safetensors has the feeds by name, and Tycho's results as "result/1" and so on. A verdict is "same", "own" for a
valid file with operators of Tycho's domain, "unsupported" where ONNX Runtime lacks a kernel, or what went wrong.
"""
import json
import pathlib
import sys

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-9}


def read_tensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, about in json.loads(data[8:start]).items():
        kind, (first, end) = about["dtype"], about["data_offsets"]
        dtype = "?" if kind == "BOOL" else f"{kind[0].lower()}{int(kind[1:]) // 8}"
        tensors[name] = np.frombuffer(data[start + first : start + end], dtype).reshape(about["shape"])
    return tensors


def has_own_operators(graph):
    return any(node.domain or any(has_own_operators(a.g) for a in node.attribute) for node in graph.node)


def judge(path):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    if has_own_operators(model.graph):
        return "own"
    ends = [*model.graph.input, *model.graph.output]
    if any(end.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for end in ends):
        return "unsupported: NumPy has no bfloat16"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(path, options)
    except NoKernel as problem:
        return f"unsupported: {problem}"
    tensors = read_tensors(path.with_suffix(".safetensors"))
    results = session.run(None, {given.name: tensors[given.name] for given in model.graph.input})
    for place, result in enumerate(results, 1):
        expected = tensors[f"result/{place}"]
        tolerance = TOLERANCES.get(expected.dtype.name)
        if tolerance:
            np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(result, expected, strict=True)
    return "same"


for model_path in sorted(pathlib.Path(sys.argv[1]).glob("*.onnx"), key=lambda path: int(path.stem)):
    try:
        verdict = judge(model_path)
    except Exception as error:
        verdict = f"{type(error).__name__}: {error}"
    print(" ".join(verdict.split()), flush=True)
