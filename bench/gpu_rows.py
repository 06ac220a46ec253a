"""The rows for a GPU, in groups that each have one goal."""

import functools
from dataclasses import dataclass, replace

import compiled_rows
from row import Row, plain

TYCHO, EAGER, GRAPH = "Tycho", "PyTorch", "PyTorch graph"


@dataclass
class Entry:
    row: Row
    goals: dict  # the ratio to reach against each peer, or the share of the copy bandwidth under "copy"
    traffic: int = 0  # the fewest bytes that one evaluation reads and writes


# Name, how many whole matrices pass through memory, Tycho, PyTorch.
STREAMING = [
    ("add", 3, "x + y", "x + y"),
    ("broadcast", 2, "x + gain", "x + gain"),
    ("gelu", 2, "x:gelu()", "F.gelu(x)"),
    ("fused chain", 2, "run(x)", compiled_rows.CHAIN_ROW.code[EAGER]),
    ("sum", 1, "x:sum()", "x.sum()"),
    ("sum rows", 1, "x:sum(2)", "x.sum(1)"),
    ("sum columns", 1, "x:sum(1)", "x.sum(0)"),
    ("softmax", 2, "x:softmax(2)", "x.softmax(1)"),
    ("layer_norm", 2, "x:layer_norm(gain, gain)", "F.layer_norm(x, gain.shape, gain, gain)"),
]


def streaming(side):
    inputs = functools.cache(plain(x=[side, side], y=[side, side], gain=[side]))
    for name, passes, tycho, torch in STREAMING:
        row = Row(name, inputs, {TYCHO: tycho, EAGER: torch}, {TYCHO: compiled_rows.CHAIN_ROW.setup[TYCHO]})
        yield Entry(row, {"copy": 0.85}, passes * side * side * 4)


def products(side):
    inputs, code = plain(x=[side, side], y=[side, side]), {TYCHO: "x:matmul(y)", EAGER: "x @ y"}
    halved = {TYCHO: "x, y = x:astype 'bfloat16', y:astype 'bfloat16'", EAGER: "x, y = x.bfloat16(), y.bfloat16()"}
    yield Entry(Row("matmul float32", inputs, code), {EAGER: 0.97})
    yield Entry(Row("matmul bfloat16", inputs, code, halved, tolerance=1e-2), {EAGER: 0.97})


def small_ops():
    code = {TYCHO: "((x + y) * y - x):relu():tanh()", EAGER: "((x + y) * y - x).relu().tanh()"}
    yield Entry(Row("five small ops", plain(x=[16], y=[16]), code), {EAGER: 2})


def compiled():
    def for_both_peers(texts):
        return {TYCHO: texts[TYCHO], EAGER: texts.get(EAGER, ""), GRAPH: texts.get(EAGER, "")}

    for row in compiled_rows.ROWS:
        yield Entry(replace(row, code=for_both_peers(row.code), setup=for_both_peers(row.setup)), {EAGER: 3, GRAPH: 1})


def entries(side):
    """A side of 8192 makes each matrix several times the size of a card's cache."""
    return [*streaming(side), *products(side), *small_ops(), *compiled()]
