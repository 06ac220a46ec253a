"""The rows that run one op at a time."""

import functools
import gzip

import numpy as np

from row import Row, everywhere, normal, plain

DATASET = "/usr/share/datasets/fashion-mnist"


def read_idx(name, offset):
    with gzip.open(f"{DATASET}/{name}") as file:
        return np.frombuffer(file.read(), np.uint8, offset=offset)


def epoch_inputs():
    images = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / np.float32(255)
    weights = {"w1": normal(16, 1, 3, 3) / 4, "w2": normal(32, 16, 3, 3) / 16, "w3": normal(10, 1568) / 64}
    arrays = {"images": images, "labels": read_idx("train-labels-idx1-ubyte.gz", 8).astype(np.int64), **weights}
    return {name: (array, "plain") for name, array in arrays.items()}


# Both start each epoch from the same weights, take the batches in the same order, and give the mean loss.
TYCHO_EPOCH = """
local nn, optim = require "tycho.nn", require "tycho.optim"
function epoch()
  local model = nn.Sequential {
    nn.Conv2d(1, 16, 3, { padding = 1 }), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3, { padding = 1 }), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1568, 10) }
  local parameters = model:parameters()
  for layer, weight in pairs { [0] = w1, [3] = w2, [7] = w3 } do
    parameters[layer .. ".weight"]:assign(weight)
    parameters[layer .. ".bias"]:assign(0)
  end
  local adam, total, steps = optim.Adam(parameters, { lr = 2e-3 }), 0, 0
  for first = 1, #images, 64 do
    local batch = ty.range(first, math.min(first + 63, #images), { dtype = "int64" })
    local loss = adam:minimize(function() return nn.cross_entropy(model(images[batch]), labels[batch], { origin = 0 }) end)
    total, steps = total + loss:item(), steps + 1
  end
  return ty.tensor(total / steps)
end
"""

PYTORCH_EPOCH = """
nn = torch.nn
def epoch():
    model = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
                          nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1568, 10))
    for layer, weight in {0: w1, 3: w2, 7: w3}.items():
        model[layer].weight.data.copy_(weight)
        model[layer].bias.data.zero_()
    adam, losses = torch.optim.Adam(model.parameters(), lr=2e-3), []
    for batch in torch.arange(len(images)).split(64):
        adam.zero_grad()
        loss = F.cross_entropy(model(images[batch]), labels[batch])
        loss.backward()
        adam.step()
        losses.append(loss.item())
    return torch.tensor(sum(losses) / len(losses))
"""

ROWS = [
    Row("add16", plain(x=[16]), everywhere("x + x", "x + x", "x + x", "out = Add(x, x)", "x + x")),
    Row(
        "softmax",
        plain(x=[1024, 1024]),
        everywhere(
            "x:softmax(-1)",
            "x.softmax(-1)",
            "(e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)",
            "out = Softmax(x)",
            "jax.nn.softmax(x)",
        ),
    ),
    Row(
        "gelu",
        plain(x=[1 << 20]),
        everywhere("x:gelu()", "F.gelu(x)", None, "out = Gelu(x)", "jax.nn.gelu(x, approximate=False)"),
    ),
    Row(
        "matmul",
        plain(x=[1024, 1024], y=[1024, 1024]),
        everywhere("x:matmul(y)", "x @ y", "x @ y", "out = MatMul(x, y)", "x @ y"),
    ),
]

EPOCH = Row(
    "epoch",
    epoch_inputs,
    {"Tycho": "epoch()", "PyTorch": "epoch()"},
    {"Tycho": TYCHO_EPOCH, "PyTorch": PYTORCH_EPOCH},
    tolerance=0.02,  # rounding grows over 938 steps
)

# Three times PyTorch's time is about what one eager op costs through TensorFlow's C API.
DEVICE = Row(
    "add16 on a Lua device",
    plain(x=[16]),
    {"Tycho": "x + x", "PyTorch": "x + x"},
    {"Tycho": "x = x:to(ty.register_device('forward:0', { execute = function(self, op) return self:forward(op) end }))"},
    allowance=3,
)

# Name, Tycho, PyTorch, NumPy. x and y are square, p is positive, k is int16, `row` has one row, and `rows` counts from 0.
FAMILIES = [
    ("add", "x + y", "x + y", "x + y"),
    ("scale", "x * 2", "x * 2", "x * 2"),
    ("broadcast", "x + row", "x + row", "x + row"),
    ("broadcast column", "x + column", "x + column", "x + column"),
    ("compare", "x:gt(y)", "x > y", "x > y"),
    ("where", "ty.where(mask, x, y)", "torch.where(mask, x, y)", "np.where(mask, x, y)"),
    ("clamp", "x:clamp(-1, 1)", "x.clamp(-1, 1)", "x.clip(-1, 1)"),
    ("add int16", "k + k", "k + k", "k + k"),
    ("compare int16", "k:lt(3)", "k < 3", "k < 3"),
    ("divide int16", "k // 7", "k // 7", "k // 7"),
    ("exp", "x:exp()", "x.exp()", "np.exp(x)"),
    ("log", "p:log()", "p.log()", "np.log(p)"),
    ("sqrt", "p:sqrt()", "p.sqrt()", "np.sqrt(p)"),
    ("sin", "x:sin()", "x.sin()", "np.sin(x)"),
    ("tanh", "x:tanh()", "x.tanh()", "np.tanh(x)"),
    ("sigmoid", "x:sigmoid()", "x.sigmoid()", None),
    ("pow", "p ^ 1.7", "p ** 1.7", "p ** 1.7"),
    ("astype", "x:astype 'int32'", "x.int()", "x.astype(np.int32)"),
    ("clone", "x:clone()", "x.clone(memory_format=torch.contiguous_format)", "x.copy()"),
    ("fill", "ty.ones_like(x)", "torch.ones_like(x)", "np.ones_like(x)"),
    ("range", "ty.range(0, #x * #x - 1)", "torch.arange(float(x.numel()))", "np.arange(x.size, dtype=np.float32)"),
    ("tril", "x:tril()", "x.tril()", "np.tril(x)"),
    ("tile", "x:tile { 1, 2 }", "x.tile(1, 2)", "np.tile(x, (1, 2))"),
    ("sum", "x:sum()", "x.sum()", "x.sum()"),
    ("sum rows", "x:sum(2)", "x.sum(1)", "x.sum(1)"),
    ("max rows", "x:max(2)", "x.amax(1)", "x.max(1)"),
    ("argmax rows", "x:argmax(2, { origin = 0 })", "x.argmax(1)", "x.argmax(1)"),
    ("argmax flat", "x:argmax { origin = 0 }", "x.argmax()", "x.argmax()"),
    ("any rows", "mask:any(2)", "mask.any(1)", "mask.any(1)"),
    ("var rows", "x:var(2)", "x.var(1)", "x.var(1, ddof=1)"),
    ("cumsum", "x:cumsum(2)", "x.cumsum(1)", "x.cumsum(1)"),
    ("softmax", "x:softmax(2)", "x.softmax(1)", None),
    ("layer_norm", "x:layer_norm()", "F.layer_norm(x, x.shape[1:])", None),
    ("take", "x:take(rows, 1, { origin = 0 })", "x.index_select(0, rows)", "x.take(rows, 0)"),
    ("take columns", "x:take(rows, 2, { origin = 0 })", "x.index_select(1, rows)", "x.take(rows, 1)"),
    ("put_add", "x:put_add(rows, y, 1, { origin = 0 })", "x.index_add(0, rows, y)", None),
    ("gather", "x:gather(at, 2, { origin = 0 })", "x.gather(1, at)", "np.take_along_axis(x, at, 1)"),
    ("scatter_add", "x:scatter_add(at, y, 2, { origin = 0 })", "x.scatter_add(1, at, y)", None),
    ("nonzero", "mask:nonzero { origin = 0 }", "mask.nonzero()", "np.argwhere(mask)"),
    ("concat", "ty.concat({ x, y }, 2)", "torch.cat([x, y], 1)", "np.concatenate([x, y], 1)"),
    ("pad", "x:pad { { 1, 1 }, { 1, 1 } }", "F.pad(x, (1, 1, 1, 1))", "np.pad(x, 1)"),
    ("argsort", "x:gather(x:argsort(2), 2)", "x.gather(1, x.argsort(1))", "np.take_along_axis(x, x.argsort(1), 1)"),
    ("topk", "x:topk(5, 2)", "x.topk(5, 1)[0]", None),
    ("tables", "ty.tensor(x:totable())", "torch.tensor(x.tolist())", "np.array(x.tolist(), np.float32)"),
    ("randperm", "ty.randperm(#x * #x)", "torch.randperm(x.numel())", "rng.permutation(x.size)"),
    ("randn", "ty.randn(x.shape)", "torch.randn(x.shape)", "rng.standard_normal(x.shape, np.float32)"),
]


@functools.cache
def family_inputs(side, layout):
    @functools.cache
    def make():
        rng = np.random.default_rng(1)
        x = normal(side, side)
        arrays = {"x": x, "y": normal(side, side, seed=1), "p": np.abs(x) + 1, "mask": x > 0}
        arrays["k"] = (x * 100).astype(np.int16)
        inputs = {name: (array, layout) for name, array in arrays.items()}
        others = {"row": normal(side), "rows": rng.integers(0, side, side), "at": rng.integers(0, side, (side, side))}
        others["column"] = normal(side, 1)
        return inputs | {name: (array, "plain") for name, array in others.items()}

    return make


def family_rows():
    """Each family at about 10^2, 10^4 and 10^7 elements, contiguous and transposed."""
    for name, tycho, torch, numpy in FAMILIES:
        for side in (10, 100, 3162):
            for layout in ("plain", "transposed"):
                yield Row(
                    f"{name} {side}x{side}{' transposed' if layout == 'transposed' else ''}",
                    family_inputs(side, layout),
                    everywhere(tycho, torch, numpy, None, None),
                    tolerance=None if name.startswith("rand") else 1e-4,
                )
