-- Conversions of every float16 and bfloat16, and of the float32 values on and beside every point where rounding turns.
local ty = require "tycho"
local dtypes = require "spec.ops.reference.dtypes"

local function bits_of(halves)
  return ty.frombytes(halves:tobytes(), "uint16"):astype "int32"
end

local function neighbours(floats, step)
  return ty.frombytes((ty.frombytes(floats:tobytes(), "int32") + step):tobytes(), "float32")
end

describe("half precision", function()
  for dtype in ("float16 bfloat16"):gmatch "%S+" do
    local fact = dtypes.facts[dtype]
    local all = ty.frombytes(ty.range(0, 0xffff, { dtype = "uint16" }):tobytes(), dtype)

    it("widens every " .. dtype .. " exactly", function()
      local readings = { all:totable(), all:astype("float32"):totable(), all:astype("float64"):totable() }
      for bits = 0, 0xffff do
        local value = dtypes.half_value(bits, dtype)
        for _, reading in ipairs(readings) do
          local got = reading[bits + 1]
          local is_same = got == value and 1 / got == 1 / value or got ~= got and value ~= value
          if not is_same then error(("%#x gives %g, not %g"):format(bits, got, value)) end
        end
      end
    end)

    it("rounds to the nearest " .. dtype .. ", and ties to the even one", function()
      local infinity = 0x8000 - (1 << fact.precision - 1)
      local lows, middles = {}, {}
      for bits = 0, infinity - 1 do
        local low = dtypes.half_value(bits, dtype)
        local gap = bits + 1 < infinity and dtypes.half_value(bits + 1, dtype) - low
          or low - dtypes.half_value(bits - 1, dtype)
        lows[bits + 1], middles[bits + 1] = low, low + gap / 2
      end
      for sign, sign_bit in pairs { [1] = 0, [-1] = 0x8000 } do
        local lower = ty.range(sign_bit, sign_bit + infinity - 1, { dtype = "int32" })
        local middle = ty.tensor(middles) * sign
        for _, pair in ipairs {
          { ty.tensor(lows) * sign, lower },
          { neighbours(middle, -1), lower },
          { middle, lower + lower % 2 },
          { neighbours(middle, 1), lower + 1 },
        } do
          assert.is_true(bits_of(pair[1]:astype(dtype)):equal(pair[2]))
          assert.is_true(bits_of(ty.tensor(pair[1]:totable(), { dtype = dtype })):equal(pair[2]))
        end
      end
    end)

    it("keeps infinities and NaNs in " .. dtype, function()
      local nans = ty.frombytes(("I4I4I4"):pack(0x7f800001, 0x7fffffff, 0xffffffff):rep(7), "float32")
      assert.is_true(nans:astype(dtype):isnan():all():item())
      local huge = ty.tensor({ math.huge, -math.huge, dtypes.facts.float32.most }):tile { 7 }
      assert.same(ty.tensor({ math.huge, -math.huge, math.huge }):tile({ 7 }):totable(), huge:astype(dtype):totable())
    end)
  end

  require "spec.support.instruction_sets" "spec/cpu/half_spec.lua"
end)
