-- Real functions that Lua's math library lacks, to within a few units of a double's last place.
local special = {}

function special.expm1(x)
  local power = math.exp(x)
  if math.abs(x) > 1 then return power - 1 end
  return power == 1 and x or (power - 1) * x / math.log(power)
end

function special.log1p(x)
  local sum = 1 + x
  if sum == 1 then return x end
  return x > 1 and math.log(sum) or math.log(sum) * x / (sum - 1)
end

function special.tanh(x)
  if math.abs(x) > 30 then return x > 0 and 1.0 or -1.0 end
  local growth = special.expm1(2 * x)
  return growth / (growth + 2)
end

function special.sigmoid(x)
  return x < 0 and math.exp(x) / (1 + math.exp(x)) or 1 / (1 + math.exp(-x))
end

local function erf_series(x)
  local term, sum = x, x
  for n = 1, 40 do
    term = term * 2 * x * x / (2 * n + 1)
    sum = sum + term
  end
  return 2 / math.sqrt(math.pi) * math.exp(-x * x) * sum
end

local function erfc_fraction(x)
  local denominator = x
  for n = 80, 1, -1 do
    denominator = x + n / 2 / denominator
  end
  return math.exp(-x * x) / math.sqrt(math.pi) / denominator
end

function special.erf(x)
  if math.abs(x) < 2 then return erf_series(x) end
  return x < 0 and erfc_fraction(-x) - 1 or 1 - erfc_fraction(x)
end

function special.normal_cdf(x)
  local z = x / math.sqrt(2)
  return z < -2 and erfc_fraction(-z) / 2 or (1 + special.erf(z)) / 2
end

function special.normal_density(x)
  return math.exp(-x * x / 2) / math.sqrt(2 * math.pi)
end

return special
