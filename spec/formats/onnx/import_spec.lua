-- What importing does beyond single operators: versions, functions, control flow, patterns and stored data.
local ty = require "tycho"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local models = require "spec.formats.onnx.models"
local protobuf = require "spec.formats.onnx.protobuf"

local field, run = protobuf.field, models.run
local function ints(values) return ty.tensor(values, { dtype = "int64" }) end
local function numbers(shape, seed) return ty.randn(shape, { key = { seed or 1, 0 } }) end

local function ops_of(g)
  local ops = {}
  for _, node in ipairs(g:nodes()) do
    if node.op ~= "placeholder" and node.op ~= "identity" then ops[#ops + 1] = node.op end
  end
  return table.concat(ops, " ")
end

describe("an imported graph", function()
  local function line()
    return models.load { { "MatMul", { "x", "w" }, "h" }, { "Mul", { "h", "h" }, "mul_3" }, { "Neg", "h", "neg_1" },
      inputs = { { "x", "float32", { -1, 2 } }, { "w", "float32", { 2, 1 } }, { "unused", "int8" } },
      constants = { w = ty.tensor { { 2 }, { 3 } } }, outputs = { "mul_3", "neg_1", "x", "w" } }
  end
  local x = ty.tensor { { 1, 1 }, { 1, -1 } }

  it("has the model's inputs and outputs, under names that may look automatic", function()
    local g = line()
    assert.same({ "x", { -1, 2 }, "unused", 2 }, { g.inputs[1].name, g.inputs[1].shape, g.inputs[2].name, #g.inputs })
    local results = ty.session(g):run({ x = x }, { "mul_3", "neg_1", "x", "w" })
    expect.values({ { 25 }, { 1 } }, results[1])
    expect.values({ { -5 }, { 1 } }, results[2])
    expect.values(x:totable(), results[3])
    expect.values({ { 2 }, { 3 } }, results[4])
  end)

  it("differentiates", function()
    local g = line()
    expect.values({ { 20, 30 }, { -4, -6 } }, ty.session(g):run({ x = x }, g:gradients(g.outputs[1], g.inputs[1])))
  end)

  it("differentiates through an LSTM as finite differences do", function()
    local g = models.load { { "LSTM", { "x", "w", "r" }, "y", hidden_size = 2 }, outputs = "y",
      inputs = { { "x", "float64", { -1, -1, 3 } } },
      constants = { w = numbers { 1, 8, 3 }:astype "float64", r = numbers({ 1, 8, 2 }, 2):astype "float64" } }
    local session, at, step = ty.session(g), numbers({ 4, 2, 3 }, 3):astype "float64", numbers({ 4, 2, 3 }, 4) * 1e-6
    local rise = (session:run({ x = at + step }, "y") - session:run({ x = at - step }, "y")):sum():item() / 2
    local slope = session:run({ x = at }, g:gradients(g.outputs[1], g.inputs[1]))
    assert.near(rise, (slope * step):sum():item(), 1e-12)
    assert.is_true(math.abs(rise) > 1e-8)
  end)

  it("runs on another device", function()
    local device, g = require("tycho.devices").checked(), ty.graph()
    local y = g:import(line(), { device = device.name, outputs = { "mul_3" } })[1]
    local result = ty.session(g):run({ x = x }, y)
    assert.equal(device.name, tostring(result.device))
    expect.values({ { 25 }, { 1 } }, result:to "cpu")
  end)

  it("folds constants and known lengths, and keeps no unneeded node", function()
    local g = models.load { { "Shape", "x", "shape" }, { "Gather", { "shape", "one" }, "width" },
      { "Cast", "width", "real", to = 1 }, { "Sqrt", "real", "root" }, { "Div", { "x", "root" }, "y" },
      { "Exp", "x", "unread" },
      inputs = { { "x", "float32", { -1, 4 } } }, constants = { one = ints(1) }, outputs = "y" }
    assert.equal("div", ops_of(g))
    expect.values({ { 0.5, 0.5, 0.5, 0.5 } }, ty.session(g):run({ x = ty.ones { 1, 4 } }, "y"))
  end)
end)

describe("an operator means what its opset says:", function()
  it("Softmax over the later axes together before 13", function()
    local feeds = { x = ty.zeros { 1, 2, 4 } }
    assert.equal(1 / 8, run({ { "Softmax", "x", "y" }, opset = 12 }, feeds):max():item())
    assert.equal(1 / 2, run({ { "Softmax", "x", "y", axis = 1 }, opset = 13 }, feeds):max():item())
    assert.equal(1 / 4, run({ { "Softmax", "x", "y" }, opset = 13 }, feeds):max():item())
  end)

  it("attributes that became inputs, which the later opset refuses", function()
    local feeds = { x = ty.tensor { { 1, 5, 3 } } }
    for _, case in ipairs {
      { 9, { { 5, 3 } }, { "Slice", "x", "y", starts = { 1 }, ends = { math.maxinteger }, axes = { 1 } } },
      { 10, { { 2, 4, 3 } }, { "Clip", "x", "y", min = 2.0, max = 4.0 } },
      { 10, { { 7, 1, 5 } }, { "Pad", "x", "y", pads = { 0, 1, 0, -1 }, value = 7.0 } },
      { 12, { 1, 5, 3 }, { "Squeeze", "x", "y", axes = { 0 } } },
      { 12, { { 5, 3 } }, { "Split", "x", { "first", "y" }, split = { 1, 2 }, axis = 1 } },
      { 12, { 9 }, { "ReduceSum", "x", "y", axes = { -1 }, keepdims = 0 } },
      { 17, { { 3 } }, { "ReduceMean", "x", "y", axes = { 1 } } },
      { 9, { { 5, 3 } }, { "TopK", "x", { "y", "where" }, k = 2 } },
      { 8, { { 1, 1, 5, 5, 3, 3 } }, { "Upsample", "x", "y", scales = { 1.0, 2.0 } } },
    } do
      expect.values(case[2], run({ case[3], opset = case[1] }, feeds))
      expect.error(case[3][1] .. " with the attribute", run, { case[3], opset = case[1] + 1 }, feeds)
    end
  end)

  it("Clip to the last finite value where a bound is left out", function()
    for dtype, most in pairs { float16 = 65504, bfloat16 = (2 - 2 ^ -7) * 2 ^ 127, float32 = (2 - 2 ^ -23) * 2 ^ 127,
      float64 = (2 - 2 ^ -52) * 2 ^ 1023 } do
      local feeds = { x = ty.tensor({ -1 / 0, 2, 1 / 0 }, { dtype = dtype }) }
      assert.same({ -most, 2, most }, run({ { "Clip", "x", "y" } }, feeds):totable())
      assert.same({ 0, 2, most }, run({ { "Clip", "x", "y", min = 0.0 }, opset = 10 }, feeds):totable())
    end
  end)

  it("integer division toward zero", function()
    local feeds = { a = ints { 7, -7, 7, -7, math.mininteger }, b = ints { 2, 2, -2, -2, 3 } }
    expect.values({ 3, -3, -3, 3, -(math.maxinteger // 3) }, run({ { "Div", { "a", "b" }, "y" } }, feeds))
  end)

  it("inverse and hyperbolic functions near zero and at their ends", function()
    for op, case in pairs {
      Sinh = { { 1e-20, -89, 1 / 0 }, { 1e-20, -math.exp(89) / 2, 1 / 0 } },
      Asinh = { { -1e-20, 1e30 }, { -1e-20, math.log(2e30) } },
      Acosh = { { 1 + 2 ^ -20, 1e30 }, { math.log(1 + 2 ^ -20 + math.sqrt(2 ^ -19 + 2 ^ -40)), math.log(2e30) } },
      Asin = { { 1e-20, -1 }, { 1e-20, -math.pi / 2 } },
      Atanh = { { 1e-20, -1 }, { 1e-20, -1 / 0 } },
    } do
      local y = run({ { op, "x", "y" } }, { x = ty.tensor(case[1]) })
      assert(y:allclose(ty.tensor(case[2]), { rtol = 1e-6, atol = 0 }), op .. " gives " .. tostring(y))
    end
  end)
end)

describe("a model's own functions", function()
  local scale = { { "Constant", {}, "k", value_float = { refers = "by" } }, { "Mul", { "a", "k" }, "b" },
    name = "Scale", inputs = "a", outputs = "b", defaults = { by = 10.0 } }
  local x = { x = ty.tensor { -1, 2 } }

  it("take attributes and defaults, nest, and have overloads", function()
    local twice = { { "local.Scale", "a", "h", by = { refers = "k" } }, { "local.Scale", "h", "b" },
      name = "Twice", inputs = "a", outputs = "b", attributes = "k" }
    local other = { { "Abs", "a", "b" }, name = "Scale", overload = "other", inputs = "a", outputs = "b" }
    local functions = { other, scale, twice }
    expect.values({ -30, 60 }, run({ { "local.Twice", "x", "y", k = 3.0 }, functions = functions }, x))
    expect.values({ -100, 200 }, run({ { "local.Twice", "x", "y" }, functions = functions }, x))
    expect.values({ 1, 2 }, run({ { "local.Scale:other", "x", "y" }, functions = functions }, x))
    expect.error("no attribute 'k'", run, { { "local.Scale", "x", "y", k = 3.0 }, functions = functions }, x)
  end)

  it("have their own opset, and inputs that may be left out", function()
    local old = { { "Clip", "a", "b", min = 0.0 }, name = "Old", inputs = "a", outputs = "b", opset = 10 }
    local limit = { { "Clip", { "a", "low", "high" }, "b" },
      name = "Limit", inputs = { "a", "low", "high" }, outputs = "b" }
    expect.values({ 0, 1 }, run({ { "local.Old", "x", "h" }, { "local.Limit", { "h", "", "one" }, "y" },
      constants = { one = ty.tensor(1) }, functions = { old, limit } }, x))
  end)
end)

describe("imported control flow", function()
  it("branches on a run's values, reading outer ones", function()
    for test, expected in pairs { [true] = { -1, 2 }, [false] = { 1, -2, 1, -2 } } do
      expect.values(expected, run({ { "If", "test", "y", then_branch = { { "Neg", "x", "a" }, outputs = "a" },
        else_branch = { { "Concat", { "x", "x" }, "a", axis = 0 }, outputs = "a" } } },
        { x = ty.tensor { 1, -2 }, test = ty.tensor(test) }))
    end
  end)

  it("loops with a value that grows, until a count or a condition, and collects outputs", function()
    local body = { { "Concat", { "v", "v" }, "longer", axis = 0 }, { "Size", "longer", "size" },
      { "Less", { "size", "eight" }, "again" }, { "Mul", { "x", "i" }, "seen" },
      inputs = { "i", "go", "v" }, outputs = { "again", "longer", "seen" } }
    for count, expected in pairs { [0] = {}, [2] = { { 0, 0 }, { 3, 4 } }, [9] = { { 0, 0 }, { 3, 4 }, { 6, 8 } } } do
      local grown, seen = run({ { "Loop", { "count", "yes", "start" }, { "grown", "all" }, body = body },
        constants = { yes = ty.tensor(true), eight = ints(8), start = ty.ones { 1 } }, outputs = { "grown", "all" } },
        { count = ints(count), x = ints { 3, 4 } })
      assert.equal(1 << #expected, grown.size)
      expect.values(expected, seen)
    end
  end)

  it("collects a loop's outputs in place, and differentiates through them", function()
    local body = { { "Cast", "i", "real", to = 1 }, { "Mul", { "x", "real" }, "seen" },
      inputs = { "i", "go" }, outputs = { "go", "seen" } }
    local g = models.load { { "Loop", { "count", "" }, "y", body = body }, constants = { count = ints(100) },
      inputs = { { "x", "float32", { 2 } } }, outputs = "y" }
    local session, feeds, before = ty.session(g), { x = ty.tensor { 1, 2 } }, ty.memory().forwarded
    assert.is_true(ty.equal(ty.range(0, 99):unsqueeze(2) * feeds.x, session:run(feeds, "y")))
    assert.is_true(ty.memory().forwarded - before >= 100)
    expect.values({ 4950, 4950 }, session:run(feeds, g:gradients(g.outputs[1], g.inputs[1])))
  end)

  it("scans any axis in either direction", function()
    local body = { { "Add", { "total", "item" }, "next" }, inputs = { "total", "item" }, outputs = { "next", "next" } }
    local total, sums = run({ { "Scan", { "zero", "x" }, { "total", "sums" }, body = body, num_scan_inputs = 1,
      scan_input_axes = { 1 }, scan_input_directions = { 1 }, scan_output_axes = { -1 },
      scan_output_directions = { 1 } },
      constants = { zero = ty.zeros { 2 } }, outputs = { "total", "sums" } },
      { x = ty.tensor { { 1, 2, 3 }, { 4, 5, 6 } } })
    expect.values({ 6, 15 }, total)
    expect.values({ { 6, 5, 3 }, { 15, 11, 6 } }, sums)
    expect.values({ { 3, 5, 6 }, { 16, 21, 25 } }, run({ opset = 8, inputs = { { "x", "float32", { 2, -1 } } },
      { "Scan", { "", "start", "x" }, { "total", "y" }, body = body, num_scan_inputs = 1, directions = { 1 } },
      constants = { start = ty.tensor { 0, 10 } } }, { x = ty.tensor { { 1, 2, 3 }, { 4, 5, 6 } } }))
  end)
end)

describe("an exported pattern becomes one op:", function()
  local x = numbers { 2, 3, 4 }

  local function check(ops, expected, spec)
    spec.inputs, spec.outputs, spec.opset = { { "x", "float32", { -1, -1, 4 } } }, "y", 13
    for name, value in pairs(spec.constants) do
      spec.constants[name] = type(value) == "number" and ty.tensor(value) or value
    end
    assert.equal(ops, ops_of(models.load(spec)))
    expect.values(expected:totable(), run(spec, { x = x }))
  end

  it("layer norm, but not over another axis", function()
    local w, b = numbers({ 4 }, 2), numbers({ 4 }, 3)
    for axis, ops in pairs { [2] = "layer_norm", [1] = "mean sub mul mean add sqrt div mul add" } do
      local d = x - x:mean(axis + 1, { keepdims = true })
      check(ops, d / ((d * d):mean(axis + 1, { keepdims = true }) + 0.25):sqrt() * w + b, {
        { "ReduceMean", "x", "m", axes = { axis } }, { "Sub", { "x", "m" }, "d" }, { "Pow", { "d", "two" }, "q" },
        { "ReduceMean", "q", "v", axes = { axis } }, { "Add", { "v", "eps" }, "e" }, { "Sqrt", "e", "r" },
        { "Div", { "d", "r" }, "n" }, { "Mul", { "n", "w" }, "s" }, { "Add", { "b", "s" }, "y" },
        constants = { two = 2, eps = 0.25, w = w, b = b } })
    end
  end)

  it("GELU, but not with another constant", function()
    for root, ops in pairs { [math.sqrt(2)] = "gelu", [1.41] = "div erf add mul mul" } do
      check(ops, x * ((x / root):erf() + 1) / 2, { { "Div", { "x", "root" }, "u" }, { "Erf", "u", "e" },
        { "Add", { "e", "one" }, "g" }, { "Mul", { "x", "g" }, "p" }, { "Mul", { "p", "half" }, "y" },
        constants = { root = root, one = 1, half = 0.5 } })
    end
    local slope = math.sqrt(2 / math.pi)
    check("gelu_tanh", x / 2 * (((x + 0.044715 * x ^ 3) * slope):tanh() + 1), { { "Mul", { "x", "half" }, "h" },
      { "Pow", { "x", "three" }, "c" }, { "Mul", { "c", "small" }, "t" }, { "Add", { "x", "t" }, "s" },
      { "Mul", { "s", "slope" }, "u" }, { "Tanh", "u", "e" }, { "Add", { "e", "one" }, "g" },
      { "Mul", { "h", "g" }, "y" },
      constants = { half = 0.5, three = 3, small = 0.044715, slope = slope, one = 1 } })
  end)

  it("attention", function()
    local mask = numbers({ 3, 3 }, 2)
    check("permute transpose attention", (x:matmul(x:transpose()) / 3 + mask):softmax():matmul(x), {
      { "Transpose", "x", "k", perm = { 0, 2, 1 } }, { "MatMul", { "x", "k" }, "p" }, { "Div", { "p", "three" }, "s" },
      { "Add", { "s", "mask" }, "m" }, { "Softmax", "m", "w" }, { "MatMul", { "w", "x" }, "y" },
      constants = { three = 3, mask = mask } })
  end)

  it("attention whose weights that are NaN become zeros", function()
    local spec = { { "Transpose", "k", "t", perm = { 0, 2, 1 } }, { "MatMul", { "q", "t" }, "p" },
      { "Softmax", "p", "w" }, { "IsNaN", "w", "n" }, { "Where", { "n", "zero", "w" }, "g" },
      { "MatMul", { "g", "v" }, "y" }, constants = { zero = ty.tensor(0) }, outputs = "y", opset = 13,
      inputs = { { "q", "float32", { 1, 2, 1 } }, { "k", "float32", { 1, 2, 1 } }, { "v", "float32", { 1, 2, 2 } } } }
    assert.matches("attention", ops_of(models.load(spec)))
    local y = run(spec, { q = { { { 0 / 0 }, { 0 } } }, k = { { { 1 }, { 2 } } }, v = { { { 2, 0 / 0 }, { 4, 1 } } } })
    expect.values({ 0, 3 }, y[{ 1, {}, 1 }])
    assert.is_true(y[{ 1, {}, 2 }]:isnan():all():item())
  end)

  it("batch norm after a convolution", function()
    local c = { w = numbers({ 2, 3, 2 }, 2), b = numbers({ 2 }, 3), scale = numbers({ 2 }, 4),
      shift = numbers({ 2 }, 5), mean = numbers({ 2 }, 6), var = ty.tensor { 0.5, 2 } }
    local normal = (x:conv1d(c.w, c.b):transpose() - c.mean) / (c.var + 1e-5):sqrt()
    check("conv1d", (normal * c.scale + c.shift):transpose(), { { "Conv", { "x", "w", "b" }, "h" },
      { "BatchNormalization", { "h", "scale", "shift", "mean", "var" }, "y" }, constants = c })
  end)

  it("but not a float16 batch norm, whose folded weight could overflow", function()
    local function half(values) return ty.tensor(values, { dtype = "float16" }) end
    local y = run({ { "Conv", { "x", "w" }, "h" },
      { "BatchNormalization", { "h", "scale", "zero", "zero", "zero" }, "y", epsilon = 2 ^ -16 },
      constants = { w = half { { { 512 } } }, scale = half { 1 }, zero = half { 0 } } },
      { x = half { { { 2 ^ -10 } } } })
    assert.equal(128, y:item())
  end)
end)

describe("an initializer", function()
  it("is read from raw and typed data of every dtype", function()
    local typed_fields = { float32 = 4, float64 = 10, int64 = 7, uint32 = 11, uint64 = 11 }
    for dtype, about in pairs(files.dtypes) do
      local raw, bits = files.data_of(dtype, "<"), about.bits or about.values
      local typed = about.pack:find "[fd]" and raw or protobuf.varint(bits[1]) .. protobuf.varint(bits[2])
      for _, data in ipairs { field(9, raw), field(typed_fields[dtype] or 5, typed) } do
        files.assert_tensor(dtype, { 2 }, about.values, run { constants = { y = models.tensor(dtype, { 2 }, data) } })
      end
    end
  end)

  it("is read from its file straight into its tensor", function()
    files.in_folder(function(folder)
      local spec = { { "MatMul", { "x", "w" }, "y" }, constants = { w = ty.ones { 2048, 1024 } }, outputs = "y",
        inputs = { { "x", "float32", { 2048 } } } }
      local path = files.write(folder .. "/m.onnx", models.encode(spec))
      expect.prints("2048.0\n", ([[
        ty.configure { memory_limit = 9 << 20 }
        local g = ty.load_graph "%s"
        ty.configure { memory_limit = 0 }
        print(ty.session(g):run({ x = ty.ones { 2048 } }, "y"):item(1024))
      ]]):format(path))
    end)
  end)
end)
