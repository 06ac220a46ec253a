-- Holds the float32 functions to the table in docs/numbers.md. The dense sweeps compare them with the engine's float64
-- functions, which are other code, and a sparser sweep compares both with the plain-Lua reference.
local ty = require "tycho"
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"
local reference = require "spec.ops.reference.init"

local UNARY = "exp expm1 log log1p sqrt rsqrt sin cos tan tanh erf sigmoid softplus silu gelu gelu_tanh"
local FLOAT32, INF = dtypes.facts.float32, math.huge
local LEAST_NORMAL = 2.0 ^ FLOAT32.least_exponent

-- Each row of the table names functions, a bound in units in the last place, and perhaps an absolute error beside it.
local function documented_bounds()
  local bounds = {}
  for line in io.lines "docs/numbers.md" do
    local names, units, floor = line:match "^| (`.-) | ([%d.]+) | ([%de.-]+) |$"
    for name in (names or ""):gmatch "`([%w_]+)`" do
      bounds[name] = { units = tonumber(units), floor = tonumber(floor) }
    end
  end
  return bounds
end

local BOUNDS = documented_bounds()

local function every_nth_float(step)
  return ty.frombytes(ty.range(0, 0xffffffff, step, { dtype = "uint32" }):tobytes(), "float32")
end

-- Beside the extremes, the points where a formula changes or a result leaves the range.
local SPECIAL = { 0, 1, FLOAT32.tiniest, LEAST_NORMAL, FLOAT32.most, INF, 0 / 0, 0.6, 0.9, 40, 88.7, 88.8, 103.9, 1000 }
local special = ty.concat(ty.tensor(SPECIAL), -ty.tensor(SPECIAL))

-- The greatest error in units in the last place, once `floor` is forgiven, and where it is. A value that should round
-- to infinity or be NaN has to.
local function worst_error(got, exact, floor)
  local rounded = exact:astype "float32"
  local unit = ty.pow(2, (exact:abs():maximum(LEAST_NORMAL):log() / math.log(2)):floor()) * FLOAT32.epsilon
  local units = ((got:astype "float64" - exact):abs() - floor) / unit
  units = ty.where(got:eq(rounded) | got:isnan() & rounded:isnan(), 0, units):flatten()
  return units:max():item(), units:argmax():item()
end

local function assert_within_bound(name, x, got, exact)
  local units, position = worst_error(got, exact, BOUNDS[name].floor)
  assert(units <= BOUNDS[name].units, ("%s is off by %g units at %.9g"):format(name, units, x:flatten():item(position)))
end

local function by_reference(name, x)
  local formula = reference[name]({}, array.stored("float64", x.shape, x:totable()))
  return ty.tensor(array.map(x:totable(), function(_, i) return (formula.element { i - 1 }) end), { dtype = "float64" })
end

describe("float32", function()
  local dense = ty.concat(every_nth_float(16411), ty.linspace(-12, 12, 200001), ty.linspace(-110, 110, 50001))
  local sparse = ty.concat(every_nth_float(4194301), ty.linspace(-12, 12, 301), special)

  for name in UNARY:gmatch "%S+" do
    it(name .. " keeps its bound", function()
      assert_within_bound(name, dense, ty[name](dense), ty[name](dense:astype "float64"))
      local exact = by_reference(name, sparse)
      assert_within_bound(name, sparse, ty[name](sparse), exact)
      local wide = ty[name](sparse:astype "float64")
      assert.is_true(wide:allclose(exact, { rtol = 1e-12, atol = 1e-300, equal_nan = true }))
    end)
  end

  for name in ("pow atan2"):gmatch "%S+" do
    it(name .. " keeps its bound", function()
      local a = ty.concat(every_nth_float(8388593), special):unsqueeze(2)
      local b = ty.concat(every_nth_float(33554393), ty.linspace(-8, 8, 161), ty.tensor { -2, -0.5 }, special)
      local got = ty[name](a, b)
      assert_within_bound(name, a:broadcast_to(got.shape), got, ty[name](a:astype "float64", b:astype "float64"))
    end)
  end

  for name in ("softmax log_softmax"):gmatch "%S+" do
    it(name .. " keeps its bound on short and long rows", function()
      for _, length in ipairs { 2, 37, 50021 } do
        for _, spread in ipairs { 1, 10, 100 } do
          local x = ty.rand({ 100042 // length, length }, { key = { length, spread } }) * spread + 3
          assert_within_bound(name, x, ty[name](x), ty[name](x:astype "float64"))
        end
      end
    end)
  end

  it("keeps the sign of zero in odd functions", function()
    for name in ("expm1 log1p sqrt sin tan tanh erf floor ceil round"):gmatch "%S+" do
      assert.same({ INF, -INF }, (1 / ty[name](ty.tensor { 0.0, -0.0 })):totable(), name)
    end
  end)

  it("is exact where identities need it to be", function()
    assert.same({ 0, 1, INF }, ty.exp({ -INF, 0, INF }):totable())
    assert.same({ -INF, 0, INF }, ty.log({ 0, 1, INF }):totable())
    assert.same({ 0, 0.5, 1 }, ty.sigmoid({ -INF, 0, INF }):totable())
    assert.same({ 0, 1 }, ty.softmax({ -INF, 5 }):totable())
    for name in ("tanh erf"):gmatch "%S+" do
      assert.same({ -1, 1 }, ty[name]({ -INF, INF }):totable())
      assert.equal(1, ty[name](dense:take(dense:eq(dense):nonzero())):abs():max():item())
    end
  end)

  require "spec.support.instruction_sets" "spec/cpu/accuracy_spec.lua"
end)
