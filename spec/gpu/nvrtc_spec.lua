-- The plug-in's own compile path on the real NVRTC, for sm_90. The driver's double finds each kernel in its cubin and
-- checks the size of its parameters, but runs nothing, so results here are garbage.
local ty = require "tycho"
local core = require "tycho_core"
local dir = require "pl.dir"
local path = require "pl.path"
local Call = require "spec.ops.call"
local dtypes = require "spec.ops.reference.dtypes"
local files = require "spec.support.files"
local gpu = require "spec.support.gpu"
local runner = require "spec.ops.runner"

local LEFT_OUT = { nonzero = "its shape is a value that a kernel would have computed", shape_of = "it needs no kernel" }

local elementwise = {}
for _, op in ipairs(ty.ops()) do
  if op.elementwise then elementwise[op.name], elementwise[#elementwise + 1] = true, op end
end

-- The cache keeps each source beside its code.
local function check_compiled(wanted)
  local sources = {}
  for i, file in ipairs(dir.getallfiles(os.getenv "TYCHO_CACHE")) do
    sources[i] = assert(files.read(file):match("^(NVRTC [1-9][^\0]*sm_90[^\0]*)\0\127ELF", 9))
  end
  local text, missing = table.concat(sources), {}
  for _, words in ipairs(wanted) do
    if not text:find(words, 1, true) then missing[#missing + 1] = words end
  end
  assert.is_true(#wanted > 0)
  assert.same({}, missing)
end

local function apply(op, a, b, c)
  return (ty[op.name] or core.internal_ops[op.name])(table.unpack({ a, b, c }, 1, #op.inputs))
end

-- The ops that compute in a dtype, as opposed to refusing it or turning it into another.
local function ops_in(dtype)
  local x, ops = ty.ones({ 2 }, { dtype = dtype }), {}
  for _, op in ipairs(elementwise) do
    local is_taken, y = pcall(apply, op, x, x, x)
    local is_plain = op.name ~= "astype" and op.name ~= "clone" and op.name ~= "where"
    if is_plain and is_taken and (y.dtype == dtype or y.dtype == "bool") then ops[#ops + 1] = op end
  end
  return ops
end

-- In float32 and one more dtype. That goes by the op's place in the table, so that they all come up.
local function run_first_case(op, place)
  local case, choices = runner.cases[op][1], {}
  for dtype in case.dtypes:gmatch "%S+" do
    choices[#choices + 1] = dtype
  end
  for _, dtype in ipairs { case.dtypes:match "float32" or choices[1], choices[place % #choices + 1] } do
    local call = Call.new(op, case, dtype, "gpu")
    assert.equal("gpu:0", call:run(call:tensors "packed")[1].device)
  end
end

gpu.describe_compiling("the real NVRTC", function()
  -- Between them these have every type that a step computes in.
  for _, dtype in ipairs { "float32", "float64", "int8", "int64", "bool" } do
    it("compiles every expression in " .. dtype, function()
      local ops, wanted = ops_in(dtype), {}
      local function operand() return ty.ones({ 5 }, { dtype = dtype }):clone():to "gpu" end
      ty.compile(function(a, b, c)
        for _, op in ipairs(ops) do
          local y = apply(op, a, b, c)
          a = y.dtype == "bool" and ty.where(y, a, b) or y
        end
        return a
      end)(operand(), operand(), operand())
      for i, op in ipairs(ops) do
        wanted[i] = ("/* %s of %s */"):format(op.name, dtype)
      end
      check_compiled(wanted)
    end)
  end

  it("compiles the loads and stores of every dtype", function()
    local wanted = {}
    for dtype in dtypes.ALL:gmatch "%S+" do
      ty.zeros({ 5 }, { dtype = dtype }):to("gpu"):flip():clone()
      wanted[#wanted + 1] = ("X(0, %s)\n#define OUTPUTS(X) X(1, %s,"):format(dtype, dtype)
    end
    check_compiled(wanted)
  end)

  for place, op in ipairs(runner.ops) do
    if not elementwise[op] and not LEFT_OUT[op] then
      it("compiles " .. op, function() run_first_case(op, place) end)
    end
  end

  it("compiles the kernels that the table's cases do not reach here", function()
    local x = ty.ones { 2, 3 }:to "gpu"
    ty.multinomial(x)
    core.internal_ops.find(x:eq(1), 6)
    check_compiled { '#include "multinomial.cu"', '#include "find.cu"' }
  end)

  it("has by now compiled every kernel file", function()
    local wanted = {}
    for i, file in ipairs(dir.getfiles("gpu/kernels", "*.cu")) do
      wanted[i] = ('#include "%s"'):format(path.basename(file))
    end
    check_compiled(wanted)
  end)
end)
