--- Finds added tokens in text, before the model sees it: the leftmost first, and of those the longest.
local native = require "tycho_text" ---@type tycho.NativeText
local patterns = require "tycho.text.patterns"

local WORD_AT_START = patterns.compile("\\A[" .. patterns.WORD .. "]")
local WORD_AT_END = patterns.compile("[" .. patterns.WORD .. "]\\z")
local LONGEST_CHARACTER = 4

---@class tycho.text.AddedToken
---@field id integer
---@field special boolean
---@field single_word boolean it does not count next to a character of a word
---@field lstrip boolean it takes in the white space before it
---@field rstrip boolean and after it

local function has(regex, bytes) return native.split(regex, { (native.repair(bytes)) }, "Removed", true)[1] ~= nil end

local function touches_word(text, first, last)
  return has(WORD_AT_END, text:sub(math.max(1, first - LONGEST_CHARACTER), first - 1))
    or has(WORD_AT_START, text:sub(last + 1, last + LONGEST_CHARACTER))
end

--- For each byte that a token starts with, the lengths of such tokens, longest first; and a pattern for those bytes.
local function index(tokens)
  local lengths, seen, class = {}, {}, ""
  for content in pairs(tokens) do
    local byte = content:sub(1, 1)
    if not lengths[byte] then
      lengths[byte], class = {}, class .. (byte == "\0" and "%z" or byte:gsub("%p", "%%%0"))
    end
    if not seen[byte .. #content] then table.insert(lengths[byte], #content) end
    seen[byte .. #content] = true
  end
  for _, list in pairs(lengths) do
    table.sort(list, function(a, b) return a > b end)
  end
  return lengths, "[" .. class .. "]"
end

--- An iterator over the first position, the last position and the token of each match.
local function matches(text, tokens, lengths, first_bytes)
  local from = 1
  return function()
    local first = text:find(first_bytes, from)
    while first do
      for _, length in ipairs(lengths[text:sub(first, first)]) do
        local token = first + length - 1 <= #text and tokens[text:sub(first, first + length - 1)]
        if token then
          from = first + length
          return first, from - 1, token
        end
      end
      first = text:find(first_bytes, first + 1)
    end
  end
end

--- Gives a function that cuts a text into a list of ids and of the texts between them, none of which is empty.
---@param tokens table<string, tycho.text.AddedToken> by content
---@return fun(text: string, ignores_special: boolean): any[]
return function(tokens)
  if next(tokens) == nil then
    return function(text) return { text ~= "" and text or nil } end
  end
  local lengths, first_bytes = index(tokens)
  return function(text, ignores_special)
    local parts, done, previous = {}, 0, nil
    local function add_text_before(position, token)
      local between = text:sub(done + 1, position - 1)
      if previous and previous.rstrip then between = patterns.strip_left(between) end
      if token and token.lstrip then between = patterns.strip_right(between) end
      if between ~= "" then parts[#parts + 1] = between end
    end
    for first, last, token in matches(text, tokens, lengths, first_bytes) do
      if not (ignores_special and token.special or token.single_word and touches_word(text, first, last)) then
        add_text_before(first, token)
        parts[#parts + 1], done, previous = token.id, last, token
      end
    end
    add_text_before(#text + 1)
    return parts
  end
end
