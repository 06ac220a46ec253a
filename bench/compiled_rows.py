"""The rows that run a whole model or training step. Every engine starts from the same weights."""

import numpy as np

from row import Row, normal, plain

LAYERS, WIDTH, HEADS, HIDDEN = 6, 384, 12, 1536


def layer_weights(shapes):
    """PyTorch's names and layouts, scaled so that activations stay near 1."""
    weights = {}
    for seed, (name, shape) in enumerate(shapes.items()):
        weights[f"{name}.weight"] = normal(*shape, seed=100 + seed) / np.float32(np.sqrt(np.prod(shape[1:])))
        weights[f"{name}.bias"] = normal(shape[0], seed=200 + seed) / 10
    return weights


class Network:
    """A stack of layers, each a tuple, written out for each engine."""

    def __init__(self, *layers):
        self.layers = layers

    def weights(self):
        shapes = {"linear": lambda inputs, outputs: (outputs, inputs), "conv": lambda inputs, outputs: (outputs, inputs, 3, 3)}
        return layer_weights({i: shapes[kind](*sizes) for i, (kind, *sizes) in enumerate(self.layers) if sizes})

    def spelled(self, **forms):
        return [forms[kind].format(*sizes, i=i, next=i + 1) for i, (kind, *sizes) in enumerate(self.layers)]

    def tycho(self):
        layers = self.spelled(linear="nn.Linear({}, {})", conv="nn.Conv2d({}, {}, 3, {{ padding = 1 }})",
                              relu="nn.ReLU()", pool="nn.MaxPool2d(2)", flatten="nn.Flatten()")
        return f'local nn = require "tycho.nn" local model = nn.Sequential {{ {", ".join(layers)} }}:load_state(weights):to(x.device)\n'

    def pytorch(self):
        layers = self.spelled(linear="nn.Linear({}, {})", conv="nn.Conv2d({}, {}, 3, padding=1)",
                              relu="nn.ReLU()", pool="nn.MaxPool2d(2)", flatten="nn.Flatten()")
        return f"nn = torch.nn\nmodel = nn.Sequential({', '.join(layers)}).to(x.device)\nmodel.load_state_dict(weights)\n"

    def jax(self):
        lines = self.spelled(
            linear="x @ w['{i}.weight'].T + w['{i}.bias']",
            conv="jax.lax.conv(x, w['{i}.weight'], (1, 1), 'SAME') + w['{i}.bias'][:, None, None]",
            relu="jax.nn.relu(x)",
            pool="jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), 'VALID')",
            flatten="x.reshape(len(x), -1)")
        return "def model(w, x):\n" + "".join(f"    x = {line}\n" for line in lines) + "    return x\n"

    def onnx(self):
        nodes = self.spelled(
            linear='x{next} = Gemm <transB = 1> (x{i}, "{i}_weight", "{i}_bias")',
            conv='x{next} = Conv <pads = [1, 1, 1, 1]> (x{i}, "{i}_weight", "{i}_bias")',
            relu="x{next} = Relu(x{i})",
            pool="x{next} = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x{i})",
            flatten="x{next} = Flatten(x{i})")
        return "\n".join(nodes).replace("(x0", "(x").replace(f"x{len(nodes)} =", "out =")


def mlp(*widths):
    layers = [layer for pair in zip(widths, widths[1:]) for layer in (("linear", *pair), ("relu",))]
    return Network(*layers[:-1])


CNN = Network(("conv", 1, 16), ("relu",), ("pool",), ("conv", 16, 32), ("relu",), ("pool",), ("flatten",), ("linear", 1568, 10))


def inference(name, shape, network):
    code = {"Tycho": "run(x)", "PyTorch": "model(x)", "ONNX Runtime": network.onnx(), "JAX": "run(weights, x).block_until_ready()"}
    setup = {
        "Tycho": network.tycho() + "run = ty.compile(model)",
        "PyTorch": network.pytorch() + "model.requires_grad_(False)",
        "JAX": network.jax() + "run = jax.jit(model)",
    }
    return Row(name, plain(x=shape), code, setup, make_weights=network.weights)


TYCHO_STEP = """
local adam = require("tycho.optim").Adam(model:parameters())
step = ty.compile(function(x, labels)
  return adam:minimize(function() return nn.cross_entropy(model(x), labels, { origin = 0 }) end)
end)
"""

PYTORCH_STEP = """
adam = torch.optim.Adam(model.parameters(), fused=True, capturable=x.is_cuda)
def step(x, labels):
    adam.zero_grad()
    loss = F.cross_entropy(model(x), labels)
    loss.backward()
    adam.step()
    return loss
"""

JAX_STEP = """
def loss_of(w, x, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(model(w, x)), labels[:, None], 1).mean()
def update(state, x, labels):
    w, m, v, t = state
    loss, g = jax.value_and_grad(loss_of)(w, x, labels)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
    w = jax.tree.map(lambda w, m, v: w - 1e-3 * (m / (1 - 0.9**t)) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), w, m, v)
    return (w, m, v, t + 1), loss
update = jax.jit(update, donate_argnums=0)
state = [(weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights), jnp.float32(1))]
def step(x, labels):
    state[0], loss = update(state[0], x, labels)
    return loss.block_until_ready()
"""


def training(name, shape, network):
    def inputs():
        return plain(x=shape)() | {"labels": (np.random.default_rng(0).integers(0, 10, shape[0]), "plain")}

    setup = {"Tycho": network.tycho() + TYCHO_STEP, "PyTorch": network.pytorch() + PYTORCH_STEP, "JAX": network.jax() + JAX_STEP}
    return Row(name, inputs, dict.fromkeys(setup, "step(x, labels)"), setup, 1e-3, network.weights)


class Encoder:
    """MiniLM's shape. Its weights have the names of PyTorch's TransformerEncoderLayer."""

    def weights(self):
        shapes = {"self_attn.in_proj": (3 * WIDTH, WIDTH), "self_attn.out_proj": (WIDTH, WIDTH),
                  "linear1": (HIDDEN, WIDTH), "linear2": (WIDTH, HIDDEN), "norm1": (WIDTH,), "norm2": (WIDTH,)}
        weights = layer_weights({f"{i}.{name}": shape for i in range(LAYERS) for name, shape in shapes.items()})
        return {name.replace("in_proj.", "in_proj_"): array for name, array in weights.items()}

    def tycho(self):
        return f"""
        local nn = require "tycho.nn"
        local Layer = nn.Module:extend "Layer"
        function Layer:init()
          self.self_attn, self.norm1, self.norm2 = nn.MultiheadAttention({WIDTH}, {HEADS}), nn.LayerNorm({WIDTH}), nn.LayerNorm({WIDTH})
          self.linear1, self.linear2 = nn.Linear({WIDTH}, {HIDDEN}), nn.Linear({HIDDEN}, {WIDTH})
        end
        function Layer:forward(x)
          x = self.norm1(x + self.self_attn(x))
          return self.norm2(x + self.linear2(self.linear1(x):gelu()))
        end
        local model = nn.Sequential {{ {", ".join(["Layer()"] * LAYERS)} }}:load_state(weights):to(x.device)
        """

    def pytorch(self):
        layer = f"torch.nn.TransformerEncoderLayer({WIDTH}, {HEADS}, {HIDDEN}, 0.0, 'gelu', batch_first=True)"
        return f"model = torch.nn.Sequential(*[{layer} for _ in range({LAYERS})]).eval().to(x.device)\nmodel.load_state_dict(weights)\n"

    def jax(self):
        return f"""
def model(w, x):
    def linear(x, name):
        return x @ w[name + "weight"].T + w[name + "bias"]
    def norm(x, name):
        return jax.nn.standardize(x, epsilon=1e-5) * w[name + "weight"] + w[name + "bias"]
    for i in range({LAYERS}):
        q, k, v = jnp.split(linear(x, f"{{i}}.self_attn.in_proj_").reshape(1, -1, {3 * HEADS}, {WIDTH // HEADS}), 3, 2)
        x = norm(x + linear(jax.nn.dot_product_attention(q, k, v).reshape(x.shape), f"{{i}}.self_attn.out_proj."), f"{{i}}.norm1.")
        x = norm(x + linear(jax.nn.gelu(linear(x, f"{{i}}.linear1."), approximate=False), f"{{i}}.linear2."), f"{{i}}.norm2.")
    return x
"""

    def onnx(self):
        def linear(out, x, name):
            return f'{out}T = Transpose("{name}weight") {out}M = MatMul({x}, {out}T) {out} = Add({out}M, "{name}bias")'

        def norm(out, x, y, name):
            return f'{out}S = Add({x}, {y}) {out} = LayerNormalization({out}S, "{name}weight", "{name}bias")'

        nodes = [f"heads = Constant <value_ints = [1, -1, {HEADS}, {WIDTH // HEADS}]> ()",
                 f"merged = Constant <value_ints = [1, -1, {WIDTH}]> ()",
                 f"scale = Constant <value_float = {(WIDTH // HEADS) ** -0.5}> ()"]
        for i in range(LAYERS):
            x, out = f"x{i}" if i else "x", f"x{i + 1}" if i + 1 < LAYERS else "out"
            nodes += [
                linear(f"qkv{i}", x, f"{i}_self_attn_in_proj_"),
                f"q{i}, k{i}, v{i} = Split <axis = 2, num_outputs = 3> (qkv{i})",
                *(f"{part}{i}R = Reshape({part}{i}, heads) {part}{i}H = Transpose <perm = {order}> ({part}{i}R)"
                  for part, order in {"q": [0, 2, 1, 3], "k": [0, 2, 3, 1], "v": [0, 2, 1, 3]}.items()),
                f"s{i} = MatMul(q{i}H, k{i}H) t{i} = Mul(s{i}, scale) p{i} = Softmax(t{i}) a{i} = MatMul(p{i}, v{i}H)",
                f"a{i}H = Transpose <perm = [0, 2, 1, 3]> (a{i}) a{i}R = Reshape(a{i}H, merged)",
                linear(f"o{i}", f"a{i}R", f"{i}_self_attn_out_proj_"),
                norm(f"n{i}", x, f"o{i}", f"{i}_norm1_"),
                linear(f"h{i}", f"n{i}", f"{i}_linear1_"),
                f"g{i} = Gelu(h{i})",
                linear(f"f{i}", f"g{i}", f"{i}_linear2_"),
                norm(out, f"n{i}", f"f{i}", f"{i}_norm2_"),
            ]
        return "\n".join(nodes)


CHAIN = "{relu}(x * 1.5 + 0.25) * x - x * x * 0.5"
CHAIN_ROW = Row(
    "chain",
    plain(x=[1 << 22]),
    {
        "Tycho": "run(x)",
        "PyTorch": CHAIN.format(relu="torch.relu"),
        "torch.compile": "run(x)",
        "ONNX Runtime": """a = Constant <value_float = 1.5> () b = Constant <value_float = 0.25> () c = Constant <value_float = 0.5> ()
            d = Mul(x, a) e = Add(d, b) f = Relu(e) g = Mul(f, x) h = Mul(x, x) i = Mul(h, c) out = Sub(g, i)""",
        "JAX": CHAIN.format(relu="jax.nn.relu"),
    },
    {
        "Tycho": f"run = ty.compile(function(x) return {CHAIN.format(relu='ty.relu')} end)",
        "torch.compile": f"run = torch.compile(lambda x: {CHAIN.format(relu='torch.relu')})",
    },
)

ROWS = [
    inference("policy", [1, 32], mlp(32, 64, 64, 8)),
    CHAIN_ROW,
    inference("cnn1", [1, 1, 28, 28], CNN),
    inference("encoder16", [1, 16, WIDTH], Encoder()),
    inference("encoder128", [1, 128, WIDTH], Encoder()),
    training("train_small", [32, 32], mlp(32, 64, 64, 10)),
    training("train_mlp", [64, 784], mlp(784, 256, 10)),
    training("train_cnn", [64, 1, 28, 28], CNN),
]
