--- Regular expressions. A tokenizer.json writes them for Oniguruma, so what PCRE2 would read differently is translated,
--- or else refused.
local native = require "tycho_text" ---@type tycho.NativeText
local reading = require "tycho.text.reading"

local patterns = {}

--- The contents of a character class for the characters of words.
patterns.WORD = [[\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}]]

-- PCRE2's own \s also takes U+180E.
local TRANSLATIONS = { s = [[\p{White_Space}]], S = [[\P{White_Space}]], v = [[\x0b]] }

local LONGEST_PATTERN, SHORT_TEXT = 8192, 64

local UNTRANSLATED = {
  "\\[bBhHVwWQ]", -- other sets of characters, or another meaning
  "&&", -- intersection
  "%[[^%]]*%[", -- a class within a class
  "{%d*,?%d*}%+", -- a repeated repeat, not a possessive one
  "{,%d+}",
  "%(%?[%a-]*m", -- makes a dot match a newline
}

local function translate_property(escape, name)
  local as_script = ("%s{sc:%s}"):format(escape, name) -- PCRE2 would add the script's extensions
  return native.regex(as_script, true) and as_script
end

local function check_translatable(pattern)
  if #pattern > LONGEST_PATTERN then reading.refuse("a pattern is longer than %d bytes", LONGEST_PATTERN) end
  local bare = pattern:gsub("\\[%p]", "_"):gsub("\\[pPx]%b{}", "_")
  for _, construct in ipairs(UNTRANSLATED) do
    local found = bare:match(construct)
    if found then reading.refuse("'%s' in the pattern '%s' is not supported", found, pattern) end
  end
end

local function compile(pattern, is_linear)
  local translated = pattern:gsub("(\\[pP]){(%a%a%a+)}", translate_property):gsub("\\(.)", TRANSLATIONS)
  local regex, problem = native.regex(translated, is_linear)
  if not regex then reading.refuse("the pattern '%s' is not supported: %s", pattern, problem) end
  return regex
end

--- For the package's own patterns, which must take time in proportion to the text.
---@param pattern string
---@return userdata
function patterns.compile(pattern) return compile(pattern, true) end

--- Matches a text as it is.
---@param text string
---@return userdata
function patterns.literal(text) return compile(text:gsub("[%^$.|?*+()%[%]{}\\]", "\\%0"), #text <= SHORT_TEXT) end

--- The pattern of a Split or a Replace.
---@param step table
---@return userdata
function patterns.of(step)
  local pattern = reading.field(step, "pattern", "table")
  if pattern.String then return patterns.literal(reading.field(pattern, "String", "string")) end
  check_translatable(reading.field(pattern, "Regex", "string"))
  return compile(pattern.Regex, false)
end

--- A function that replaces every match in a text.
---@param regex userdata
---@param content string
---@return fun(text: string): string
function patterns.replacer(regex, content)
  local replacement = content:gsub("%$", "$$")
  return function(text) return native.replace(regex, text, replacement) end
end

--- The function of a Replace, which is both a normalizer and a decoder.
---@param step table
---@return fun(text: string): string
function patterns.replace_step(step)
  return patterns.replacer(patterns.of(step), reading.field(step, "content", "string"))
end

patterns.strip_left = patterns.replacer(patterns.compile [[\A\s+]], "")
patterns.strip_right = patterns.replacer(patterns.compile [[(?<!\s)\s++\z]], "")

return patterns
