-- The table of cases holds rand, randn and randint to the reference's Philox. This checks that Philox itself, the
-- seeding, and the distributions. Every seed is fixed, and every limit is five standard deviations or more.
local ty = require "tycho"
local array = require "spec.ops.reference.array"
local compare = require "spec.ops.compare"
local dtypes = require "spec.ops.reference.dtypes"
local philox = require "spec.ops.reference.philox"
local reference = require "spec.ops.reference.init"
local special = require "spec.ops.reference.special"

local COUNT = 60000

local function tally(list, key_of)
  local counts = {}
  for _, item in ipairs(list) do
    local key = key_of and key_of(item) or item
    counts[key] = (counts[key] or 0) + 1
  end
  return counts
end

-- Every outcome has a chance, and comes up about as often as that says.
local function assert_frequencies(chances, list, key_of)
  local counts = tally(list, key_of)
  for key in pairs(counts) do
    assert.is_truthy(chances[key], ("%s should never be drawn"):format(key))
  end
  for key, chance in pairs(chances) do
    assert.near(#list * chance, counts[key] or 0, 5 * math.sqrt(#list * chance * (1 - chance)), "outcome " .. key)
  end
end

local function evenly(first, last)
  local chances = {}
  for key = first, last do
    chances[key] = 1 / (last - first + 1)
  end
  return chances
end

local function draw_everything()
  return table.concat(array.map({
    ty.rand { COUNT },
    ty.randn({ COUNT }, { dtype = "float64" }),
    ty.randint(1, 1 << 40, { COUNT }),
    ty.randperm(COUNT),
    ty.multinomial(ty.range(1, 50), 2000, { replacement = true }),
  }, function(drawn) return drawn:tobytes() end))
end

describe("random numbers", function()
  local settings, state

  before_each(function()
    settings, state = ty.configure {}, ty.random_state():read()
    ty.seed(7)
  end)

  after_each(function()
    ty.configure(settings)
    ty.random_state():assign(state)
  end)

  it("have a reference that gives Random123's known answers", function()
    local ones = 0xffffffff
    assert.same({ 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 }, philox({ 0, 0, 0, 0 }, { 0, 0 }))
    assert.same({ 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd }, philox({ ones, ones, ones, ones }, { ones, ones }))
    assert.same(
      { 0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1 },
      philox({ 0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344 }, { 0xa4093822, 0x299f31d0 })
    )
  end)

  it("take the seed and the count of earlier draws as their key", function()
    for counter = 0, 2 do
      compare.values(ty.rand({ 9 }):tobytes(), compare.evaluate(reference.rand({ key = { 7, counter } }, { 9 })))
    end
  end)

  it("depend on the seed and not on the thread count", function()
    local first = draw_everything()
    assert.is_false(first == draw_everything())
    for threads = 1, 3 do
      ty.configure { threads = threads }
      ty.seed(7)
      assert.is_true(first == draw_everything())
    end
    ty.seed(8)
    assert.is_false(first == draw_everything())
  end)

  for dtype in dtypes.FLOATS:gmatch "%S+" do
    it("are uniform from 0 up to 1 in " .. dtype, function()
      local drawn = ty.rand({ COUNT }, { dtype = dtype }):totable()
      assert_frequencies(evenly(0, 15), drawn, function(x) return math.floor(16 * x) end)
    end)
  end

  for dtype in ("float32 float64"):gmatch "%S+" do
    it("are normal and uncorrelated in " .. dtype, function()
      local drawn = ty.randn({ COUNT }, { dtype = dtype })
      assert_frequencies(evenly(0, 99), drawn:totable(), function(x) return math.floor(100 * special.normal_cdf(x)) end)
      for _, lag in ipairs { 1, 32, 512 } do
        local products = drawn:slice(1, COUNT - lag) * drawn:slice(1 + lag, COUNT - lag)
        assert.near(0, products:mean():item(), 5 / math.sqrt(COUNT))
      end
    end)
  end

  it("are uniform integers, both ends included, however wide the range", function()
    assert_frequencies(evenly(-2, 4), ty.randint(-2, 4, { COUNT }):totable())
    local wide = ty.randint(0, (3 << 61) - 1, { COUNT }):totable()
    assert_frequencies(evenly(0, 2), wide, function(n) return n >> 61 end)
    assert_frequencies(evenly(0, 2), wide, function(n) return n % 3 end)
    local all = ty.randint(math.mininteger, math.maxinteger, { COUNT }):totable()
    assert_frequencies(evenly(0, 15), all, function(n) return n >> 60 end)
  end)

  it("are permutations, each as likely as another", function()
    for _, count in ipairs { 0, 1, 1009 } do
      local order = ty.randperm(count):totable()
      table.sort(order)
      assert.same(ty.range(1, count, { dtype = "int64" }):totable(), order)
    end
    local orders, chances = {}, {}
    for i = 1, 3000 do
      orders[i] = ty.randperm(3, { origin = 0 }):totable()
    end
    for order in ("012 021 102 120 201 210"):gmatch "%S+" do
      chances[order] = 1 / 6
    end
    assert_frequencies(chances, orders, table.concat)
  end)

  it("are drawn in proportion to each row's weights, of any dtype", function()
    for dtype in dtypes.NUMBERS:gmatch "%S+" do
      local weights = ty.tensor({ { 1, 0 }, { 0, 4 }, { 2, 0 }, { 5, 4 }, { 0, 0 } }, { dtype = dtype }):transpose()
      local rows = ty.multinomial(weights, 4000, { replacement = true }):totable()
      assert_frequencies({ [1] = 1 / 8, [3] = 2 / 8, [4] = 5 / 8 }, rows[1])
      assert_frequencies({ [2] = 1 / 2, [4] = 1 / 2 }, rows[2])
    end
  end)

  it("are drawn without replacement from the weights that remain", function()
    local weights, chances = { 1, 2, 5 }, {}
    for first = 1, 3 do
      for second = 1, 3 do
        if first ~= second then
          chances[first .. second] = weights[first] / 8 * weights[second] / (8 - weights[first])
        end
      end
    end
    assert_frequencies(chances, ty.multinomial(ty.broadcast_to(weights, { 20000, 3 }), 2):totable(), table.concat)
  end)
end)
