-- Describes an ONNX file, and runs it on npy files.
local ty = require "tycho"

local USAGE = [[
usage: run_onnx.lua [OPTIONS] MODEL.onnx [[NAME=]INPUT.npy]...
Without inputs it only describes the model. Inputs without a name go in the model's order.
  --save FILE    write the outputs by name to an npz or safetensors file
  --device NAME  where to run (cpu)
  --explain      print the plan
]]
local here = arg[0]:match "^(.*/)" or ""
local options, words = dofile(here .. "command_line.lua")(USAGE, 1)

local function describe(kind, tensors)
  for _, x in ipairs(tensors) do
    local shape = x.shape and ("[%s]"):format(table.concat(x.shape, ", "):gsub("%-1", "?")) or "of any shape"
    print(("%-6s %s: %s %s"):format(kind, x.name, x.dtype, shape))
  end
end

local function count_ops(model)
  local counts, names = {}, {}
  for _, node in ipairs(model:nodes()) do
    if not counts[node.op] then names[#names + 1] = node.op end
    counts[node.op] = (counts[node.op] or 0) + 1
  end
  table.sort(names)
  for i, name in ipairs(names) do
    names[i] = ("%s %d"):format(name, counts[name])
  end
  return table.concat(names, ", ")
end

local function read_feeds(model)
  local feeds = {}
  for i = 2, #words do
    local name, path = words[i]:match "^([^=]+)=(.+)$"
    local input = name or model.inputs[i - 1] or error(("the model has only %d inputs"):format(#model.inputs), 0)
    feeds[input] = ty.load(path or words[i]):to(options.device)
  end
  return feeds
end

local function main()
  local model = ty.load_graph(words[1])
  describe("input", model.inputs)
  describe("output", model.outputs)
  print("ops    " .. count_ops(model))
  if #words == 1 and #model.inputs > 0 then return end

  local session <close> = ty.session(model)
  local feeds, by_name = read_feeds(model), {}
  if options.explain then io.write(session:explain(feeds, model.outputs)) end
  for i, result in ipairs(session:run(feeds, model.outputs)) do
    by_name[model.outputs[i].name] = result
    print(("%s =\n%s"):format(model.outputs[i].name, result))
  end
  if options.save then ty.save(options.save, by_name) end
end

local succeeded, problem = pcall(main)
if not succeeded then
  io.stderr:write(problem:gsub("^.-run_onnx.lua:%d+: ", "") .. "\n")
  os.exit(1)
end
