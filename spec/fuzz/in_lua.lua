-- The targets for readers that are written in Lua. Each takes an input, and raises if a promise is broken.
local ty = require "tycho"
local orientation = require "tycho.image.orientation"
local text = require "tycho.text"

local targets = {}

-- The results of a call, or nothing if it was refused. An error from the interpreter is no refusal.
local function attempt(call, ...)
  local succeeded, result = pcall(call, ...)
  if succeeded then return result end
  assert(type(result) == "string", "the error is no string")
  for _, words in ipairs { "attempt to ", "bad argument #", "has no integer representation", "stack overflow" } do
    assert(not result:find(words, 1, true) or result:find "text%.load: tokenizer%.json: ", result)
  end
end

-- A tokenizer.json, a zero byte, and a text.
function targets.tokenizer(input)
  local file, sample = input:match "^([^\0]*)\0?(.*)$"
  local tokenizer = attempt(text.load, { ["tokenizer.json"] = file })
  if not tokenizer then return end
  attempt(tokenizer.encode_batch, tokenizer, { sample, { "a", sample } }, { max_length = 9 })
  local ids = attempt(tokenizer.encode, tokenizer, sample) or {}
  for _, byte in ipairs { sample:byte(1, 16) } do
    if tokenizer:token(byte % 32) then ids[#ids + 1] = byte % 32 end
  end
  local decoded = attempt(tokenizer.decode, tokenizer, ids, { special_tokens = #sample % 2 == 0 })
  assert(utf8.len(decoded or ""), "the decoded text is not UTF-8")
end

local picture = ty.zeros({ 1, 2, 3 }, { dtype = "uint8" })

function targets.exif(jpeg) assert(orientation.upright(picture, orientation.of(jpeg)).size == picture.size) end

return targets
