local ty = require "tycho"
local data = require "tycho.data"
local t = require "spec.support.training"

local function gather(...)
  local batches, all = data.batches(...), {}
  for batch in batches do
    all[#all + 1] = batch:totable()
  end
  assert.equal(#all, #batches)
  return all
end

describe("batches", function()
  it("keep or drop a short last one", function()
    assert.same({ { 1, 2 }, { 3, 4 }, { 5 } }, gather(ty.range(1, 5), 2, { shuffle = false }))
    assert.same({ { 1, 2 }, { 3, 4 } }, gather(ty.range(1, 5), 2, { shuffle = false, drop_last = true }))
    assert.same({ { 1, 2 } }, gather(ty.range(1, 2), 9, { shuffle = false }))
    assert.same({}, gather(ty.range(1, 2), 9, { drop_last = true }))
    assert.same({}, gather(ty.zeros { 0, 3 }, 2))
    assert.same({}, gather(ty.zeros { 0, 3 }, 2, { shuffle = false }))
  end)

  it("give each row once, and the same rows of every tensor", function()
    local numbers, seen = ty.range(1, 50, { dtype = "uint8" }), {}
    for pairs_of, labels in data.batches({ ty.stack({ numbers * 0.5, numbers * 2.0 }, 2), numbers }, 8) do
      assert.equal("uint8", labels.dtype)
      for i, label in ipairs(labels:totable()) do
        t.holds({ label / 2, label * 2 }, pairs_of[i])
        seen[#seen + 1] = label
      end
    end
    assert.not_same(numbers:totable(), seen)
    table.sort(seen)
    assert.same(numbers:totable(), seen)
  end)

  it("shuffle anew for each pass, as the seed says", function()
    ty.seed(3)
    local first = gather(ty.range(1, 30), 4)
    assert.not_same(first, gather(ty.range(1, 30), 4))
    ty.seed(3)
    assert.same(first, gather(ty.range(1, 30), 4))
  end)

  it("resume from a saved random state", function()
    local saved = ty.encode({ key = ty.random_state():read() }, "safetensors")
    local first = gather(ty.range(1, 30), 4)
    ty.random_state():assign(ty.decode(saved, "safetensors").key)
    assert.same(first, gather(ty.range(1, 30), 4))
  end)

  it("refuse a second pass, which would be empty", function()
    local batches = data.batches(ty.ones { 1 }, 1)
    t.holds({ 1 }, batches())
    assert.is_nil(batches())
    t.refuses(function() batches() end, "each epoch")
  end)

  it("refuse bad arguments", function()
    t.refuses(function() data.batches({ ty.ones { 3 }, ty.ones { 4 } }, 2) end, "3 rows", "item 2 has 4")
    t.refuses(function() data.batches({ ty.ones { 3 }, y = ty.ones { 3 } }, 2) end, "list of tensors")
    t.refuses(function() data.batches(ty.tensor(1), 2) end, "rows")
    t.refuses(function() data.batches(ty.ones { 3 }, 0) end, "size")
    t.refuses(function() data.batches(ty.ones { 3 }, 1, { shufle = true }) end, "shufle")
  end)
end)
