"""The peers' side of model_rows.py, with the commands of model_worker.lua. A process imports only its own engine."""

import sys
import time
from pathlib import Path

import numpy as np
from model_export import onnx_path, torch_model
from model_llama_cpp import LlamaCpp
from safetensors.numpy import load_file
from tokenizers import Tokenizer

DECODED_TOKENS = 32


def timed(fn, *arguments):
    start = time.perf_counter()
    result = fn(*arguments)
    return time.perf_counter() - start, result


class PyTorch:
    def __init__(self, kind, folder, threads):
        import torch

        torch.set_num_threads(threads)
        self.torch, self.make = torch, torch_model(kind, folder)

    def load(self):
        self.model = self.make()

    def run(self, values):
        with self.torch.inference_mode():
            return self.model(self.torch.from_numpy(values)).numpy()

    def step(self, ids, past):
        with self.torch.inference_mode():
            out = self.model(self.torch.from_numpy(ids), cache=past, logits_to_keep=1)
        return out.logits.numpy(), out.cache


class OnnxRuntime:
    def __init__(self, kind, folder, threads):
        import onnxruntime

        self.runtime, self.path, self.options = onnxruntime, onnx_path(folder), onnxruntime.SessionOptions()
        self.options.intra_op_num_threads = threads

    def load(self):
        self.session = self.runtime.InferenceSession(self.path, self.options, ["CPUExecutionProvider"])
        self.names = [value.name for value in self.session.get_inputs()]

    def run(self, values):
        return self.session.run(None, {self.names[0]: values})[0]

    def step(self, ids, past):
        shapes = [] if past else [value.shape for value in self.session.get_inputs()[1:]]
        past = past or [np.zeros((1, heads, 0, width), np.float32) for _, heads, _, width in shapes]
        logits, *past = self.session.run(None, dict(zip(self.names, [ids, *past])))
        return logits, past


class Commands:
    def __init__(self, name, kind, folder, work, threads):
        engines = {"PyTorch": PyTorch, "ONNX Runtime": OnnxRuntime, "llama.cpp Q8": LlamaCpp}
        self.engine = engines[name](kind, folder, int(threads))
        self.kind, self.folder, self.work = kind, folder, Path(work)
        self.inputs = load_file(self.work / "inputs.safetensors")

    def load(self, _):
        return timed(self.engine.load)

    def tokens(self, ids):
        past = None
        while True:
            logits, past = self.engine.step(ids, past)
            ids = logits.argmax(-1)
            yield ids.item()

    def answer(self, row):
        if self.kind != "decoder":
            return timed(self.engine.run, self.inputs[row])
        tokens = self.tokens(self.inputs[row])
        seconds, first = timed(next, tokens)
        if row != "decode":
            return seconds, [first]
        seconds, rest = timed(lambda: [next(tokens) for _ in range(DECODED_TOKENS)])
        return seconds / DECODED_TOKENS, [first, *rest]

    def time(self, row):
        return self.answer(row)[0], None

    def logits(self, row):
        return timed(self.engine.run, self.inputs[row])

    def tokenizer(self, _):
        seconds, self.splitter = timed(Tokenizer.from_file, f"{self.folder}/tokenizer.json")
        self.splitter.no_truncation()
        return seconds, None

    def tokenize(self, _):
        return timed(lambda text: self.splitter.encode(text).ids, (self.work / "text.txt").read_text())


if __name__ == "__main__":
    commands = Commands(*sys.argv[1:])
    for line in sys.stdin:
        command, argument = line.rstrip("\n").split(" ", 1)
        seconds, result = getattr(commands, command)(argument)
        if result is not None:
            np.save(commands.work / "result.npy", result)
        print(seconds, flush=True)
