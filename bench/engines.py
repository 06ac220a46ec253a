"""Each engine behind one interface: load a row's inputs, give its answer, and time some evaluations of it."""

import json
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent


def as_view(stored, layout):
    return stored.T if layout == "transposed" else stored


class Tycho:
    name, device = "Tycho", "cpu"

    def __init__(self, threads):
        self.folder = tempfile.TemporaryDirectory()
        command = [ROOT / "scripts/lua", ROOT / "bench/worker.lua"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask(f"ty.configure {{ threads = {threads} }}")
        self.version = self.ask("return ty.version .. ' ' .. ty.devices()[1].description")

    def ask(self, chunk):
        print(" ".join(chunk.splitlines()), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        if not reply:
            raise SystemExit(f"the Lua worker stopped at: {chunk}")
        return reply.strip()

    def load(self, row):
        self.expression, self.path = row.code["Tycho"], Path(self.folder.name) / "value.npy"
        for name, (stored, layout) in row.inputs.items():
            np.save(self.path, stored)
            self.ask(f"{name} = ty.load {json.dumps(str(self.path))}:to '{self.device}' collectgarbage()")
            if layout == "transposed":
                self.ask(f"{name} = {name}:transpose()")
        self.ask("weights = {}")
        for name, stored in row.weights.items():
            np.save(self.path, stored)
            self.ask(f"weights[{json.dumps(name)}] = ty.load {json.dumps(str(self.path))}")
        self.ask(row.setup.get("Tycho", ""))

    def answer(self):
        return self.evaluate(self.expression)

    def evaluate(self, expression):
        self.ask(f"ty.save({json.dumps(str(self.path))}, ({expression}))")
        return np.load(self.path)

    def seconds(self, count):
        return float(self.ask(f"return time({json.dumps(self.expression)}, {count})"))


class PythonPeer:
    """Evaluates a row's expression among `self.modules` and the inputs."""

    def load(self, row):
        self.expression = row.code[self.name]
        self.scope = dict(self.modules)
        self.scope.update({name: self.convert(*given) for name, given in row.inputs.items()})
        self.scope["weights"] = {name: self.convert(stored, "plain") for name, stored in row.weights.items()}
        exec(row.setup.get(self.name, ""), self.scope)

    def answer(self):
        return np.array(eval(self.expression, self.scope))

    def seconds(self, count):
        return timeit.Timer(self.expression, globals=self.scope).timeit(count)

    def convert(self, stored, layout):
        return as_view(stored, layout)


class NumPy(PythonPeer):
    name = "NumPy"

    def __init__(self, threads):
        self.modules, self.version = {"np": np, "rng": np.random.default_rng(0)}, np.__version__


class PyTorch(PythonPeer):
    name = "PyTorch"

    def __init__(self, threads):
        import torch

        torch.set_num_threads(threads)
        self.modules, self.version = {"torch": torch, "F": torch.nn.functional}, torch.__version__

    def convert(self, stored, layout):
        return as_view(self.modules["torch"].tensor(stored), layout)

    def answer(self):
        return eval(self.expression, self.scope).detach().numpy()


class TorchCompile(PyTorch):
    name = "torch.compile"


class Jax(PythonPeer):
    """An expression is compiled, unless the row has a set-up that sees to it."""

    name = "JAX"

    def __init__(self, threads):
        import jax

        jax.config.update("jax_platforms", "cpu")
        self.modules, self.version = {"jax": jax, "jnp": jax.numpy}, jax.__version__

    def convert(self, stored, layout):
        return self.modules["jax"].numpy.asarray(as_view(stored, layout))

    def load(self, row):
        super().load(row)
        if self.name in row.setup:
            return
        arguments = ", ".join(row.inputs)
        exec(f"compiled = jax.jit(lambda {arguments}: {self.expression})", self.scope)
        self.expression = f"compiled({arguments}).block_until_ready()"


class OnnxRuntime(PythonPeer):
    """A row's code is the body of a graph in ONNX's text syntax, whose result is `out`."""

    name = "ONNX Runtime"

    def __init__(self, threads):
        import onnxruntime

        self.runtime, self.version = onnxruntime, onnxruntime.__version__
        self.options = onnxruntime.SessionOptions()
        self.options.intra_op_num_threads = threads

    def load(self, row):
        from onnx import numpy_helper, parser

        feeds = {name: stored for name, (stored, _) in row.inputs.items()}
        types = {name: f"float[{', '.join(map(str, stored.shape))}]" for name, stored in feeds.items()}
        arguments = ", ".join(f"{kind} {name}" for name, kind in types.items())
        graph = f"row ({arguments}) => (float[] out) {{ {row.code[self.name]} }}"
        model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {graph}')
        model.graph.initializer.extend(numpy_helper.from_array(array, name.replace(".", "_")) for name, array in row.weights.items())
        session = self.runtime.InferenceSession(model.SerializeToString(), self.options, ["CPUExecutionProvider"])
        self.expression, self.scope = "run(None, feeds)[0]", {"run": session.run, "feeds": feeds}


PEERS = [PyTorch, TorchCompile, OnnxRuntime, Jax, NumPy]
