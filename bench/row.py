"""One thing that the benchmark times: its inputs, and an expression for each engine that takes part."""

import re
from dataclasses import dataclass, field
from typing import Callable

import numpy as np


@dataclass
class Row:
    name: str
    make_inputs: Callable[[], dict]  # name: (array as stored, layout)
    code: dict
    setup: dict = field(default_factory=dict)
    tolerance: float = 1e-4  # of the answer's largest value; None for answers that are random
    make_weights: Callable[[], dict] = dict  # name: array; an engine may treat these as constants
    allowance: float = 1  # the ratio is to this many times the peer's time
    inputs: dict = None
    weights: dict = None

    def load(self):
        """Makes the arrays, leaving out inputs that the row does not use."""
        text = self.code["Tycho"] + " " + self.setup.get("Tycho", "")
        self.inputs = {name: given for name, given in self.make_inputs().items() if re.search(rf"\b{name}\b", text)}
        self.weights = self.make_weights()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def plain(**shapes):
    return lambda: {name: (normal(*shape, seed=seed), "plain") for seed, (name, shape) in enumerate(shapes.items())}


def everywhere(tycho, torch, numpy, onnx, jax):
    code = {"Tycho": tycho, "PyTorch": torch, "NumPy": numpy, "ONNX Runtime": onnx, "JAX": jax}
    return {engine: text for engine, text in code.items() if text}
