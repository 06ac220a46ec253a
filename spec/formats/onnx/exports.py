"""exports.py FOLDER: exports small models from PyTorch, and records what ONNX Runtime answers for each.

A model becomes FOLDER/NAME/model.onnx, and each run becomes FOLDER/NAME/N.npz, with the inputs under their names and
the results as result/1, result/2... With a second argument, that ONNX file of MiniLM is run instead.
"""

import pathlib
import shutil
import sys

import numpy as np
import onnxruntime

RANDOM = np.random.default_rng(0)
SIZES = [(1, 5), (3, 17), (2, 32)]


def record(folder, feeds_of):
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    for number, (batch, length) in enumerate(SIZES, 1):
        feeds = feeds_of(batch, length)
        results = {f"result/{i}": result for i, result in enumerate(session.run(None, feeds), 1)}
        np.savez(folder / f"{number}.npz", **feeds, **results)


def numbers(*shape):
    return {"x": RANDOM.standard_normal(shape, dtype=np.float32)}


def tokens(batch, length):
    mask = np.ones((batch, length), np.int64)
    mask[1:, length - 3 :] = 0
    return {"input_ids": RANDOM.integers(0, 100, (batch, length)), "attention_mask": mask}


def models():
    """Each is a name, a module, its feeds for a batch size and a length, and the axes that vary."""
    import timm
    import torch
    import transformers

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            config = transformers.GPT2Config(vocab_size=100, n_positions=64, n_embd=32, n_layer=2, n_head=4)
            self.model = transformers.GPT2LMHeadModel(config)

        def forward(self, input_ids, attention_mask):
            return self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits

    class Tagger(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = torch.nn.LSTM(8, 16, 2, batch_first=True, bidirectional=True)
            self.head = torch.nn.Linear(32, 5)

        def forward(self, x):
            return self.head(self.lstm(x)[0])

    torch.manual_seed(0)
    resnet = timm.create_model("resnet10t", channels=(8, 16, 24, 32), stem_width=8, zero_init_last=False)
    resnet(torch.randn(4, 3, 32, 32))  # gives the batch norms statistics of their own
    vit = timm.create_model("vit_tiny_patch16_224", img_size=32, patch_size=8, embed_dim=48, depth=2)
    yield "resnet", resnet, lambda batch, length: numbers(batch, 3, 32 + length, 64), (0, 2)
    yield "vit", vit, lambda batch, _: numbers(batch, 3, 32, 32), (0,)
    yield "lstm", Tagger(), lambda batch, length: numbers(batch, length, 8), (0, 1)
    yield "gpt2", Logits(), tokens, (0, 1)


def export(path, module, feeds, axes, dynamo):
    import torch

    if dynamo:
        varying = {"dynamic_shapes": [{axis: torch.export.Dim.DYNAMIC for axis in axes} for _ in feeds]}
    else:
        varying = {"dynamic_axes": {name: {axis: f"axis_{axis}" for axis in axes} for name in feeds}}
    arguments = tuple(map(torch.from_numpy, feeds.values()))
    torch.onnx.export(module.eval(), arguments, path, input_names=list(feeds), dynamo=dynamo, verbose=False, **varying)


def main(root, minilm=None):
    if minilm:
        folder = root / "minilm"
        folder.mkdir()
        shutil.copy(minilm, folder / "model.onnx")
        return record(folder, lambda *size: tokens(*size) | {"token_type_ids": np.zeros(size, np.int64)})
    for name, module, feeds_of, axes in models():
        for exporter in ("torchscript", "dynamo"):
            folder = root / f"{name}_{exporter}"
            folder.mkdir()
            export(folder / "model.onnx", module, feeds_of(2, 9), axes, exporter == "dynamo")
            record(folder, feeds_of)


main(*map(pathlib.Path, sys.argv[1:]))
