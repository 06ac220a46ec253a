-- Tycho's side of model_rows.py. Each command prints the seconds that it took, and saves its result if it has one.
local ty, models = require "tycho", require "tycho.models"

local engine, kind, folder, work, threads = table.unpack(arg)
local DECODED_TOKENS = 32
local inputs, model, classify = ty.load(work .. "/inputs.safetensors"), nil, nil
ty.configure { threads = math.tointeger(tonumber(threads)) }

local function timed(fn, ...)
  local start = ty.now()
  local result = fn(...)
  return ty.now() - start, result
end

-- Each runs a row, and gives its seconds and its answer.
local jobs = {}

function jobs.encoder(row) return timed(model.embed, model, inputs[row]:totable()) end

function jobs.classifier(row) return timed(classify, inputs[row]) end

function jobs.decoder(row)
  local tokens = model:tokens(inputs[row][1]:totable(), { max_tokens = DECODED_TOKENS + 1, stop = {} })
  local seconds, first = timed(tokens)
  if row ~= "decode" then return seconds, { first } end
  local ids, start = { first }, ty.now()
  for id in tokens do
    ids[#ids + 1] = id
  end
  return (ty.now() - start) / DECODED_TOKENS, ids
end

local commands = {}

function commands.load()
  return (timed(function()
    model = models.load(folder)
    if engine == "Tycho int8" then model:quantize() end
    if kind == "classifier" then classify = ty.compile(model:fold()) end
  end))
end

function commands.time(row) return (jobs[kind](row)) end

function commands.answer(row) return jobs[kind](row) end

function commands.logits(row) return timed(model, inputs[row]) end

-- Gives no time, but the bytes that a token reads: all the weights except the table of positions.
function commands.weights()
  local bytes = 0
  for name, tensor in pairs(model:state()) do
    if not name:find "^wpe%." then bytes = bytes + tensor.size * tensor.dtype:match "%d+" / 8 end
  end
  return bytes
end

function commands.tokenizer() return (timed(model.tokenizer, model)) end

function commands.tokenize()
  local file <close> = assert(io.open(work .. "/text.txt"))
  return timed(model:tokenizer().encode, model:tokenizer(), file:read "a", { max_length = 1 << 20 })
end

io.stdout:setvbuf "line"
for line in io.lines() do
  local command, argument = line:match "^(%S+) (.*)"
  local seconds, result = commands[command](argument)
  if result then ty.save(work .. "/result.npy", ty.is_tensor(result) and result or ty.tensor(result)) end
  print(seconds)
end
