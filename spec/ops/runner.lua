-- Runs the table of cases on a device:
--
--   for _, op in ipairs(runner.ops) do
--     it(op, function() runner.check(op, { device = "cpu", size_limit = 10000 }) end)
--   end
--
-- A file in cases/ lists groups, and a group lists cases for its `ops` and `dtypes`. A case holds a call's arguments
-- and options, and may have `dtypes` of its own, or `gradient = false` where differences would not give the gradient.
local ty = require "tycho"
local Call = require "spec.ops.call"
local array = require "spec.ops.reference.array"
local compare = require "spec.ops.compare"
local dtypes = require "spec.ops.reference.dtypes"
local gradients = require "spec.ops.gradients"
local inputs = require "spec.ops.inputs"
local planned = require "spec.ops.planned"

local runner = { ops = {}, cases = {} }

local LAYOUTS = { "packed", "transposed", "stepped", "flipped", "mixed", "repeated" }

-- Every layout runs on one thread. Changing the count restarts the pool, which is too slow to do for them all.
local OTHER_THREAD_COUNTS = { packed = { 2, 3 }, transposed = { 3 } }

-- Gradients are checked up to this size. Beyond it a step would cross some kink, and the kernels that gradients use
-- have large cases of their own.
local LARGEST_FOR_GRADIENTS = 1000

for family in ("elementwise reduce shape index product image make"):gmatch "%S+" do
  for _, group in ipairs(require("spec.ops.cases." .. family)) do
    for op in group.ops:gmatch "%S+" do
      if not runner.cases[op] then runner.ops[#runner.ops + 1] = op end
      runner.cases[op] = array.join(runner.cases[op] or {}, group)
    end
    for _, case in ipairs(group) do
      case.dtypes = case.dtypes or group.dtypes
      if group.gradient == false then case.gradient = false end
    end
  end
end

local function bytes_on(threads, call, tensors)
  ty.configure { threads = threads }
  local results = call:run(tensors)
  return array.map(results, function(result) return result:tobytes() end), results
end

local function check_identical(what, bytes, other)
  for i = 1, #bytes do
    if bytes[i] ~= other[i] then compare.fail("result %d changes %s", i, what) end
  end
end

-- `verified` holds the bytes that last passed against this expectation, which spares comparing them again.
local function check_layout(call, layout, expected)
  local tensors = call:tensors(layout)
  local bytes, results = bytes_on(1, call, tensors)
  if #results ~= #expected then compare.fail("there are %d results, not %d", #results, #expected) end
  for i, result in ipairs(results) do
    compare.layout("result " .. i, result, expected[i])
    if bytes[i] ~= expected[i].verified then compare.values(bytes[i], expected[i]) end
    expected[i].verified = bytes[i]
    result:free()
  end
  for _, threads in ipairs(OTHER_THREAD_COUNTS[layout] or {}) do
    check_identical(("on %d threads"):format(threads), bytes, bytes_on(threads, call, tensors))
  end
  check_identical("when the inputs are donated", bytes, bytes_on(1, call, array.map(tensors, ty.donate)))
end

local function size_of(case, formulas)
  local size = array.count(formulas[1].shape)
  for _, value in pairs(case) do
    if inputs.is_input(value) then size = math.max(size, array.count(value.shape)) end
  end
  return size
end

-- Calls `attempt(layout, check, ...)` for each check of a call.
local function check_call(call, size_limit, attempt)
  local formulas = call:expected "packed"
  local size = size_of(call.case, formulas)
  if size > size_limit then return end
  local expected = array.map(formulas, compare.evaluate)
  for _, layout in ipairs(#call.operands > 0 and LAYOUTS or { "packed" }) do
    if layout == "repeated" then expected = array.map(call:expected(layout), compare.evaluate) end
    if layout ~= "mixed" or #call.operands > 1 then attempt(layout, check_layout, expected) end
  end
  attempt("transposed", planned.check_compiled)
  attempt("packed", planned.check_unknown_lengths)
  if not call.is_smooth or size > LARGEST_FOR_GRADIENTS or not dtypes.is_float(call.dtype) then return end
  attempt("packed", gradients.check)
  if call.dtype == "float64" then attempt("transposed", gradients.check) end
end

-- Raises an error that lists the op's failures. Cases with a tensor of more than `size_limit` elements are left out.
function runner.check(op, settings)
  local failures, before = {}, ty.configure {}
  local _ <close> = setmetatable({}, { __close = function() ty.configure(before) end })
  for _, case in ipairs(runner.cases[op]) do
    for dtype in case.dtypes:gmatch "%S+" do
      local call, has_failed = Call.new(op, case, dtype, settings.device), false
      check_call(call, settings.size_limit or math.huge, function(layout, check, ...)
        if has_failed then return end
        local passed, message = pcall(check, call, layout, ...)
        has_failed = not passed
        if has_failed then failures[#failures + 1] = ("%s, %s: %s"):format(call, layout, message) end
      end)
    end
  end
  if #failures > 0 then
    compare.fail("%d calls failed:\n%s", #failures, table.concat(failures, "\n", 1, math.min(#failures, 10)))
  end
end

-- The dtypes that an op accepts in its first case although no case lists them.
function runner.untested_dtypes(op, settings)
  local tested, untested = {}, {}
  for _, case in ipairs(runner.cases[op]) do
    for dtype in case.dtypes:gmatch "%S+" do
      tested[dtype] = true
    end
  end
  for dtype in dtypes.ALL:gmatch "%S+" do
    local call = Call.new(op, runner.cases[op][1], dtype, settings.device)
    if not tested[dtype] and pcall(call.run, call, call:tensors "packed") then untested[#untested + 1] = dtype end
  end
  return untested
end

return runner
