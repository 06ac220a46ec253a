-- A tour of an installed Tycho that every supported Lua can run, for scripts/check-install. It writes to the current
-- folder, and prints "all is well".
local ty = require "tycho"
local data, nn, optim = require "tycho.data", require "tycho.nn", require "tycho.optim"

local has_integers = math.type ~= nil

local function equal(expected, actual)
  if expected ~= actual then error(("expected %s, but got %s"):format(tostring(expected), tostring(actual)), 2) end
end

local function refuses(pattern, fn, ...)
  local succeeded, message = pcall(fn, ...)
  if succeeded or not message:find(pattern) then error(("expected '%s': %s"):format(pattern, tostring(message)), 2) end
end

local function listed(tensor) return table.concat(tensor:astype("int64"):totable(), " ") end

local inputs = ty.tensor { { 0, 0 }, { 0, 1 }, { 1, 0 }, { 1, 1 } }
local classes = ty.tensor({ 1, 2, 2, 1 }, { dtype = "int64" })
local function new_model() return nn.Sequential { nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2) } end

-- Training, op by op and compiled; saving and loading.
for _, prepare in ipairs { function(fn) return fn end, ty.compile } do
  local model, copy = new_model(), new_model()
  local adam = optim.Adam(model:parameters(), { lr = 0.05 })
  local step = prepare(function(x, y) return adam:minimize(function() return nn.cross_entropy(model(x), y) end) end)
  for _ = 1, 100 do
    local batches = data.batches({ inputs, classes }, 2)
    equal(2, #batches)
    for x, y in batches do
      step(x, y)
    end
  end
  ty.save("model.safetensors", model:state())
  copy:load_state(ty.load "model.safetensors")
  equal("1 2 2 1", listed(prepare(function(x) return copy(x):argmax(2) end)(inputs)))
end

-- Graphs and ONNX.
local graph = ty.graph()
graph:save("model.onnx", { graph:build(function() return ty.placeholder("x", "float32", { 2 }) * 2 + 1 end) })
ty.save("input.npy", ty.tensor { 1, 2 })
local loaded = ty.load_graph "model.onnx"
equal("3 5", listed(ty.session(loaded):run({ x = ty.load "input.npy" }, loaded.outputs)[1]))

-- A device and a gradient rule in Lua, called from a coroutine.
coroutine.wrap(function()
  local seen, raised, operands = {}, {}, {}
  local function drop_and_collect() -- while the op is using it
    table.remove(operands):free()
    for _ = 1, 3 do
      collectgarbage()
    end
  end
  local device = ty.register_device("watched:0", {
    execute = function(self, op)
      seen[#seen + 1] = op.name
      if op.name == "exp" then error(raised) end
      if op.name == "concat" then drop_and_collect() end
      if op.name == "log" then coroutine.yield() end
      return self:forward(op)
    end,
  })
  local x = ty.tensor({ 1, 2 }):to(device)
  equal(5, (x * x):sum():item())
  equal("mul sum", table.concat(seen, " "))
  equal(raised, select(2, pcall(ty.exp, x)))
  refuses("yield across", ty.log, x)
  operands[1], operands[2] = x, x + 2
  equal("1 2 3 4", listed(ty.concat(operands)))
  device:close()
  equal(3, ty.grad(ty.custom_gradient(ty.round, function(gradient) return gradient * 3 end))(0.3):item())
end)()

-- Errors name the script's line.
refuses("exercise.lua:%d+: add: .*%[2%].*%[3%]", function() local _ = ty.ones { 2 } + ty.ones { 3 } end)
refuses("exercise.lua:%d+: Adam: unknown option 'rate'", function() optim.Adam({}, { rate = 1 }) end)
for _, length in ipairs { 2.5, math.huge, 0 / 0, 2 ^ 63 } do
  refuses("int64 cannot hold", ty.zeros, { length })
  refuses("must be an integer", ty.sum, inputs, length)
end

-- Numbers.
local function int64(bytes) return ty.frombytes(bytes, "int64", { 1 }) end
equal("int64", (classes * 2).dtype)
equal("float32", (classes * 0.5).dtype)
equal(has_integers and "float32" or "int64", (classes * 2.0).dtype)
equal(-math.huge, 1 / (ty.ones { 1 } * -(0.0)):item())
equal(2 ^ 53, int64("\0\0\0\0\0\0\32\0"):item())
local beyond = int64 "\1\0\0\0\0\0\32\0"
if has_integers then equal(9007199254740993, beyond:item()) else refuses("beyond 2^53", beyond.item, beyond) end
equal("[0.5 2. ] (float32 [2] on cpu:0)", tostring(ty.tensor { 0.5, 2 }))

-- Throwaway tensors, large and small, are collected in time.
for length, count in pairs { [2 ^ 18] = 1000, [1] = 200000 } do
  local x = ty.ones { length }
  for _ = 1, count do
    local _ = x + x
  end
  assert(ty.memory().peak < 64e6 and ty.memory().buffers < 50000 and collectgarbage "count" < 16e3, "garbage piled up")
end

-- The parts that are libraries of their own.
equal(6, require("tycho.linalg").det({ { 2, 0 }, { 0, 3 } }):item())
equal(7, require("tycho.json").decode('{"a": [7]}').a[1])
local image = require "tycho.image"
image.save("grey.png", ty.full({ 3, 2, 2 }, 9, { dtype = "uint8" }))
equal(9 * 3, image.resize(image.load "grey.png", 1):sum():item())
local tokenizer = assert(io.open("tokenizer.json", "w"))
tokenizer:write [[{"normalizer": {"type": "Lowercase"}, "pre_tokenizer": {"type": "Whitespace"},
  "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}}]]
tokenizer:close()
equal("2 1 0", table.concat(require("tycho.text").load("tokenizer.json"):encode "AB ba", " "))

print "all is well"
