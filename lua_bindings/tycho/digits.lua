--- A tensor's elements as text. A float gets the fewest digits that tell it from its neighbours in its own dtype.
local digits = {}

local MOST_DECIMALS = 8

--- Bits after the point, the least normal exponent, and the magnitude from which whole digits would be invented.
local FLOATS = {
  float16 = { bits = 10, least_exponent = -14, large = 1e3 },
  bfloat16 = { bits = 7, least_exponent = -126, large = 1e3 },
  float32 = { bits = 23, least_exponent = -126, large = 1e6 },
  float64 = { large = 1e8 },
}

---@param value number
---@return boolean
local function is_finite(value)
  return math.abs(value) < math.huge
end

--- Whether the dtype rounds `candidate` to `value`.
---@param candidate number
---@param value number
---@param dtype string
---@return boolean
local function rounds_to(candidate, value, dtype)
  local float = FLOATS[dtype]
  if candidate == value or not float.bits then return candidate == value end
  local exponent = math.max(math.floor(math.log(math.abs(candidate), 2)), float.least_exponent)
  local spacing = 2 ^ (exponent - float.bits)
  local distance = math.abs(candidate - value) / spacing
  return distance < 0.5 or distance == 0.5 and value / spacing % 2 == 0
end

--- The fewest decimals, up to `most`, with which a finite value reads back as itself.
---@param value number
---@param dtype string
---@param notation "e"|"f"
---@param most integer
---@return integer
local function decimals_needed(value, dtype, notation, most)
  for decimals = 0, most - 1 do
    local candidate = tonumber(("%." .. decimals .. notation):format(value)) --[[@as number]]
    if rounds_to(candidate, value, dtype) then return decimals end
  end
  return most
end

--- The parts of a finite value's text. The point between the first two is left out, since the locale may change it.
---@param value number
---@param notation "e"|"f"
---@param decimals integer at most, since trailing zeros are dropped
---@return { whole: string, fraction: string, sign: string, exponent: string }
local function split(value, notation, decimals)
  local text = ("%." .. decimals .. notation):format(value)
  local whole, fraction, sign, exponent = text:match "^(-?%d+)[^%de]*(%d*)e?([+-]?)(%d*)$"
  return { whole = whole, fraction = fraction:match "^(.-)0*$", sign = sign, exponent = exponent }
end

--- Scientific notation is for magnitudes that are very large, very small, or far apart.
---@param values number[]
---@param dtype string
---@return "e"|"f"
local function notation_for(values, dtype)
  local least, greatest = math.huge, 0
  for _, value in ipairs(values) do
    if value ~= 0 and is_finite(value) then
      least, greatest = math.min(least, math.abs(value)), math.max(greatest, math.abs(value))
    end
  end
  local is_small = least < 1e-4 and not rounds_to(1e-4, least, dtype)
  return (greatest >= FLOATS[dtype].large or is_small or greatest / least > 1e3) and "e" or "f"
end

--- Anything but a finite float.
---@param value number|boolean
---@param dtype string
---@return string
local function plain_text(value, dtype)
  if dtype == "bool" then return tostring(value) end
  if not FLOATS[dtype] then return (dtype == "uint64" and "%u" or "%d"):format(value) end
  return value ~= value and "nan" or value > 0 and "inf" or "-inf"
end

--- Texts whose points line up once they are aligned on the right.
---@param values number[]
---@param dtype string
---@return table<integer, string> texts of the finite values only
local function finite_texts(values, dtype)
  local notation, parts, decimals, exponent_width = notation_for(values, dtype), {}, 0, 0
  for i, value in ipairs(values) do
    if is_finite(value) then
      parts[i] = split(value, notation, decimals_needed(value, dtype, notation, MOST_DECIMALS))
      decimals, exponent_width = math.max(decimals, #parts[i].fraction), math.max(exponent_width, #parts[i].exponent)
    end
  end
  local texts = {}
  for i, part in pairs(parts) do
    if notation == "e" then part = split(values[i], notation, decimals) end -- its true digits, rather than zeros
    local padding = (notation == "e" and "0" or " "):rep(decimals - #part.fraction)
    local power = notation == "e" and "e" .. part.sign .. ("0"):rep(exponent_width - #part.exponent) .. part.exponent
    texts[i] = part.whole .. "." .. part.fraction .. padding .. (power or "")
  end
  return texts
end

--- Texts of one width for elements that are printed together.
---@param values any[]
---@param dtype string
---@return string[]
function digits.aligned(values, dtype)
  local texts, width = FLOATS[dtype] and finite_texts(values, dtype) or {}, 0
  for i, value in ipairs(values) do
    texts[i] = texts[i] or plain_text(value, dtype)
    width = math.max(width, #texts[i])
  end
  for i, text in ipairs(texts) do
    texts[i] = (" "):rep(width - #text) .. text
  end
  return texts
end

--- A lone element, with every digit that it needs.
---@param value any
---@param dtype string
---@return string
function digits.scalar(value, dtype)
  if not (FLOATS[dtype] and is_finite(value)) then return plain_text(value, dtype) end
  local notation = notation_for({ value }, dtype)
  local part = split(value, notation, decimals_needed(value, dtype, notation, 20))
  if notation == "f" then return part.whole .. "." .. (part.fraction == "" and "0" or part.fraction) end
  return part.whole .. (part.fraction == "" and "" or ".") .. part.fraction .. "e" .. part.sign .. part.exponent
end

return digits
