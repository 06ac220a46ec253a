local ty = require "tycho"
local expect = require "spec.support.expect"

local ROWS, WIDTH = 512, 64

local function counting() return ty.range(1, ROWS * WIDTH):reshape { ROWS, WIDTH } end
local function wholes(list) return ty.tensor(list, { dtype = "int64" }) end

describe("A small write to a large variable, before an op that may fail:", function()
  for name, write in pairs {
    ["assign_slice"] = function(v, at) v:assign_slice({ { -1 }, { -2 } }, at[1]) end,
    ["a window that steps backwards"] = function(v) v[{ { 9, 3, -3 }, { 2, 5 } }] = -1 end,
    ["rows, one of them twice"] = function(v, at) v[at] = { { -1 }, { -2 }, { -3 } } end,
    ["columns"] = function(v, at) v[{ {}, at }] = -1 end,
    ["put_add"] = function(v, at) v:assign(v:put_add(at, 0.5)) end,
    ["several that overlap, with a read in between"] = function(v, at)
      v[at] = -1
      v[{ { 6, 8 }, { 2, 5 } }] = v[7]:sum()
      v:assign(v:put_add(at, 0.5))
    end,
  } do
    describe(name, function()
      local at, expected = wholes { 7, -1, 7 }, ty.variable(counting())
      write(expected, at)
      local v, session, picked
      before_each(function()
        local g = ty.graph()
        v = ty.variable(counting())
        picked = g:build(function()
          write(v, ty.placeholder("at", "int64", { 3 }))
          return v:sum(2):cumsum():take(ty.placeholder("row", "int64", {}))
        end)
        session = ty.session(g)
      end)
      local function call(method, row)
        return session[method](session, { at = at, row = row }, picked, { targets = session.graph:writes() })
      end
      local function holds(values) assert.is_true(v:eq(values):all():item()) end

      it("is made in place, and undone if the run fails", function()
        assert.matches(" of variable 1[^\n]* in variable 1", call("explain", 1))
        assert.not_matches("[512, 64] in arena", call("explain", 1), 1, true)
        expect.error("out of range", call, "run", ROWS + 1)
        holds(counting())
        call("run", 1)
        holds(expected)
      end)

      it("is not seen between slices, nor after a run that is given up", function()
        for slices = 1, math.huge do
          local run <close> = call("start", ROWS)
          for _ = 1, slices do
            local before = v:read()
            if run:step(0) then
              assert.is_true(slices > 2)
              assert.is_true(before:eq(counting()):all():item())
              assert.equal(expected:sum(2):cumsum():item(ROWS), run:result():item())
              return holds(expected)
            end
            holds(counting())
          end
        end
      end)
    end)
  end

  it("is in place before an op whose shape depends on the data, but a custom device sees the old value", function()
    local v, seen = ty.variable(counting()), nil
    local g = ty.graph()
    local count = g:build(function() return v:assign_slice(0, 1):nonzero():sum() end)
    assert.matches("update_slice of variable 1[^\n]* in variable 1", ty.session(g):explain({}, count))
    local onlooker <close> = ty.register_device("onlooker", {
      execute = function(self, op)
        seen = v:item(1, 1)
        return self:forward(op)
      end,
    })
    ty.compile(function() return v:assign_slice(0, 1):sum():to(onlooker):exp() end)()
    assert.same({ 1, 0 }, { seen, v:item(1, 1) })
  end)

  it("leaves what was read before a later write as it was", function()
    local v = ty.variable(counting())
    local between = ty.compile(function()
      v[1] = 0
      local read = v:read()
      v[2] = 0
      return read:sum(2):cumsum() - v:sum(2):cumsum()
    end)()
    assert.same({ 0, 0, (WIDTH + 1 + 2 * WIDTH) * WIDTH / 2 }, { v:item(1, 1), v:item(2, 1), between:item(2) })
  end)

  it("is undone when a later write is refused", function()
    local keys, values = ty.variable(counting()), ty.variable(counting())
    local step = ty.compile(function(first, second) keys[first], values[second] = 0, 0 end)
    expect.error("out of range", step, wholes { 1 }, wholes { 2, ROWS + 1 })
    expect.error("out of range", step, wholes { 2, ROWS + 1 }, wholes { 1 })
    assert.same({ 1, 1 }, { keys:min():item(), values:min():item() })
  end)
end)
