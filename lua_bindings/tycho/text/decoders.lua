--- Decoders turn tokens back into text, one token at a time, so that decoding a list and streaming are the same thing.
--- A maker gives a function that starts a run. A run is called with each token, and with nil at the end.
local native = require "tycho_text" ---@type tycho.NativeText
local alphabets = require "tycho.text.alphabets"
local patterns = require "tycho.text.patterns"
local reading = require "tycho.text.reading"

local field = reading.field

-- Where WordPiece's cleanup takes a space out again.
local CLEANUPS = {
  { " ([.?!,])", "%1" }, { " ' ", "'" }, { " n't", "n't" }, { " 'm", "'m" }, { " do not", " don't" },
  { " 's", "'s" }, { " 've", "'ve" }, { " 're", "'re" },
}

--- A table of what a function gives for each token, which works each out once. The vocabulary bounds its size.
local function remembered(spell)
  return setmetatable({}, {
    __index = function(known, token)
      known[token] = spell(token)
      return known[token]
    end,
  })
end

--- For a decoder that needs to know only whether a token is the first.
local function each_token(decode)
  local later = remembered(function(token) return decode(token, false) end)
  return function()
    local has_begun = false
    return function(token)
      if has_begun then return token and later[token] end
      has_begun = true
      return token and decode(token, true)
    end
  end
end

--- For a decoder whose tokens are bytes. It holds back a character until it is whole.
local function each_token_as_bytes(spell)
  local bytes_of = remembered(spell)
  local text_of = remembered(function(token) -- false unless the bytes are whole characters
    local bytes = bytes_of[token]
    return native.repair(bytes) == bytes and bytes
  end)
  return function()
    local held = ""
    return function(token)
      if token and held == "" and text_of[token] then return text_of[token] end
      local text
      text, held = native.repair(held .. (token and bytes_of[token] or ""), token ~= nil)
      return text
    end
  end
end

local makers = {}

function makers.WordPiece(step)
  local prefix, cleanups = field(step, "prefix", "string"), field(step, "cleanup", "boolean") and CLEANUPS or {}
  return each_token(function(token, is_first)
    if not is_first then token = token:sub(1, #prefix) == prefix and token:sub(#prefix + 1) or " " .. token end
    for _, cleanup in ipairs(cleanups) do
      token = token:gsub(cleanup[1], cleanup[2])
    end
    return token
  end)
end

function makers.Metaspace(step)
  local space, scheme = alphabets.metaspace(step)
  local regex = patterns.literal(space)
  return each_token(function(token, is_first)
    return native.replace(regex, token, is_first and scheme ~= "never" and "" or " ")
  end)
end

function makers.Replace(step) return each_token(patterns.replace_step(step)) end

function makers.Fuse()
  return function()
    return function(text) return text end
  end
end

--- An added token may have characters outside the alphabet, and then stands for itself.
function makers.ByteLevel()
  return each_token_as_bytes(function(token)
    local is_spelled = true
    local bytes = token:gsub("[^!-~][\128-\191]*", function(character)
      is_spelled = is_spelled and alphabets.byte_of_character[character] ~= nil
      return alphabets.byte_of_character[character]
    end)
    return is_spelled and bytes or token
  end)
end

function makers.ByteFallback()
  return each_token_as_bytes(function(token)
    local digits = token:match "^<0x(%x%x)>$"
    return digits and string.char(tonumber(digits, 16)) or token
  end)
end

--- Of the start of the whole text.
function makers.Strip(step)
  local content, count = field(step, "content", "string"), field(step, "start", "number")
  if field(step, "stop", "number") ~= 0 then reading.refuse "the decoder Strip is not supported at the end of text" end
  return function()
    local left = count
    return function(text)
      while text and text ~= "" and content ~= "" and left > 0 do
        if text:sub(1, #content) == content then
          text, left = text:sub(#content + 1), left - 1
        else
          left = 0
        end
      end
      return text
    end
  end
end

-- Once tokens have been joined, a decoder that looked for their boundaries or across them could not stream.
local MAY_FOLLOW = {
  ByteFallback = { Fuse = true },
  ByteLevel = { Fuse = true, Strip = true },
  Fuse = { Strip = true },
  Strip = { Strip = true },
}

local function check_order(step, previous)
  local allowed = MAY_FOLLOW[previous]
  if allowed and not allowed[step.type] or not allowed and step.type == "Strip" then
    reading.refuse("the decoder %s is not supported after %s", step.type, previous or "no other")
  end
end

local start_with_spaces = each_token(function(token, is_first) return is_first and token or " " .. token end)

---@param decoder table? as it is in the file
---@return fun(): fun(token: string?): string?
return function(decoder)
  if decoder == nil then return start_with_spaces end
  local steps, starters = reading.steps(decoder, "decoders"), {}
  for i, step in ipairs(steps) do
    starters[i] = reading.make("decoder", makers, step)
    check_order(step, i > 1 and steps[i - 1].type or nil)
  end
  if #starters == 1 then return starters[1] end
  return function()
    local runs = {}
    for i, start in ipairs(starters) do
      runs[i] = start()
    end
    return function(token)
      for _, run in ipairs(runs) do
        token = run(token)
      end
      return token
    end
  end
end
