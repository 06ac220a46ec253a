"""variations.py FOLDER: writes node tests of randomly chosen attributes, with ONNX Runtime's answers.

Each is written twice, with known and with unknown lengths. One that ONNX Runtime refuses is left out.
"""

import pathlib
import random
import sys

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

pick = random.choice


def reals(*shape):
    return np.random.standard_normal(shape).astype(np.float32)


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


def several(count, low, high):
    return [random.randint(low, high) for _ in range(count)]


def window(rank):
    kernel = several(rank, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": [random.randint(1, size) for size in kernel]}
    if random.random() < 0.3:
        return attributes | {"auto_pad": pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    pads = [random.randint(0, size - 1) for size in kernel * 2]
    return attributes | {"pads": pads, "dilations": several(rank, 1, 2)}


# Each gives an operator, an opset, inputs, a count of outputs and attributes. All inputs but the first are constants.


def convolution():
    rank, groups, op = random.randint(1, 3), pick([1, 2]), pick(["Conv", "ConvTranspose"])
    attributes = window(rank) | {"group": groups}
    if op == "ConvTranspose" and "pads" in attributes:
        attributes["output_padding"] = [random.randrange(stride) for stride in attributes["strides"]]
    weight = reals(4, 4 // groups, *attributes["kernel_shape"])
    return op, 11, [reals(2, 4, *several(rank, 5, 8)), weight, reals(4)], 1, attributes


def pooling():
    rank, op = random.randint(1, 3), pick(["MaxPool", "AveragePool", "LpPool"])
    attributes = window(rank)
    if "pads" in attributes:
        attributes["ceil_mode"] = pick([0, 1])
    attributes[{"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]] = (
        pick([0, 1]) + (op == "LpPool")
    )
    return op, 22, [reals(2, 2, *several(rank, 5, 8))], pick([1, 2]) if op == "MaxPool" else 1, attributes


def resizing():
    opset, x = pick([9, 10, 19, 19, 19]), reals(1, 2, *several(2, 3, 9))
    scales = np.array([1, 1, pick([1, 1.5, 2, 3]), pick([1.25, 2] + [0.5, 0.7] * (opset > 9))], np.float32)
    if opset < 11:
        return "Upsample" if opset == 9 else "Resize", opset, [x, scales], 1, {"mode": pick(["nearest", "linear"])}
    attributes = {
        "mode": pick(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": pick(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
        "nearest_mode": pick(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    return "Resize", opset, pick([[x, None, scales], [x, None, None, ints([1, 2, *several(2, 10, 16)])]]), 1, attributes


def recurrence():
    op, gates, functions = pick([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    attributes = {"hidden_size": 3, "direction": pick(["forward", "reverse", "bidirectional"])}
    ways = 1 + (attributes["direction"] == "bidirectional")
    attributes |= pick([{}, {"clip": 0.5}, {"activations": ["Sigmoid", "Softsign", "Relu"][:functions] * ways}])
    attributes |= {"GRU": {"linear_before_reset": pick([0, 1])}, "LSTM": {"input_forget": pick([0, 1])}}.get(op, {})
    inputs = [reals(5, 2, 4), reals(ways, 3 * gates, 4), reals(ways, 3 * gates, 3), reals(ways, 6 * gates)]
    inputs += [pick([None, ints(several(2, 1, 5), np.int32)]), reals(ways, 2, 3)]
    if op == "LSTM":
        inputs += [reals(ways, 2, 3), pick([None, reals(ways, 9)])]
    return op, 14, inputs, 2 + (op == "LSTM"), attributes


def slicing():
    ends = [[pick([*range(-7, 8), -(2**63), 2**62]) for _ in range(2)] for _ in range(2)]
    steps = [pick([-3, -1, 1, 2]) for _ in range(2)]
    return "Slice", 13, [reals(4, 3, 5), *map(ints, [*ends, pick([[0, -1], [2, 1]]), steps])], 1, {}


def padding():
    mode = pick(["constant", "reflect", "edge"])
    return "Pad", 18, [reals(5, 6), ints(several(4, -1, 2))], 1, {"mode": mode}


def quantized():
    rank, dtype = random.randint(1, 2), np.uint8
    x, attributes = np.random.randint(0, 256, (1, 2, *several(rank, 5, 8))).astype(dtype), window(rank)
    weight = np.random.randint(0, 256, (3, 2, *attributes["kernel_shape"])).astype(dtype)
    return "ConvInteger", 10, [x, weight, ints(120, dtype), ints(131, dtype)], 1, attributes


def regions():
    corners = np.sort(np.random.uniform(-2, 14, (3, 2, 2)), 1).reshape(3, 4).astype(np.float32)
    attributes = {"output_height": 2, "output_width": 3, "sampling_ratio": pick([0, 2]), "spatial_scale": 0.5}
    return "RoiAlign", pick([10, 16]), [reals(2, 2, 6, 7), corners, ints([1, 0, 1])], 1, attributes


def write(folder, op, opset, inputs, output_count, attributes):
    names = ["" if value is None else f"input{i}" for i, value in enumerate(inputs)]
    outputs = [f"output{i}" for i in range(output_count)]
    constants = [numpy_helper.from_array(value, name) for name, value in zip(names[1:], inputs[1:]) if name]

    def declared(name, value, shape):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)

    def model(shape, results):
        node = helper.make_node(op, names, outputs, **attributes)
        graph = helper.make_graph([node], op, [declared(names[0], inputs[0], shape)], results, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)

    try:
        untyped = model(inputs[0].shape, list(map(helper.make_empty_tensor_value_info, outputs)))
        results = onnxruntime.InferenceSession(untyped.SerializeToString()).run(None, {names[0]: inputs[0]})
    except Exception:
        return
    for kind, shape in {"known": inputs[0].shape, "unknown": [None] * inputs[0].ndim}.items():
        data = pathlib.Path(f"{folder}_{op}_{kind}", "test_data_set_0")
        data.mkdir(parents=True)
        typed = model(shape, [declared(name, result, None) for name, result in zip(outputs, results)])
        (data.parent / "model.onnx").write_bytes(typed.SerializeToString())
        for name, value in {"input_0": inputs[0], **{f"output_{i}": y for i, y in enumerate(results)}}.items():
            (data / f"{name}.pb").write_bytes(numpy_helper.from_array(value).SerializeToString())


onnxruntime.set_default_logger_severity(4)
random.seed(0)
np.random.seed(0)
for make in [convolution, pooling, resizing, recurrence, slicing, padding, quantized, regions]:
    for number in range(60):
        write(f"{sys.argv[1]}/test_{make.__name__}_{number}", *make())
