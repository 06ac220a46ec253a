-- Matrix products, einsum and attention.
local array = require "spec.ops.reference.array"
local dtypes = require "spec.ops.reference.dtypes"

local reference = {}
local abs, join, part = math.abs, array.join, array.part

local function dot(a, b)
  local sum, size = 0, 0.0
  for i = 1, #a do
    local term = a[i] * b[i]
    sum, size = sum + term, size + (term < 0 and -term or term)
  end
  return sum, size * math.max(1, #a / 64) -- products are summed in their own precision, so errors grow with the depth
end

local function batch_of(x) return part(x.shape, 1, #x.shape - 2) end
local function row(x, batch, i) return x:along({ [#x.shape] = true }, join(batch, { i, 0 })) end
local function column(x, batch, j) return x:along({ [math.max(#x.shape - 1, 1)] = true }, join(batch, { 0, j })) end

function reference.matmul(_, a, b)
  local batch = array.broadcast { batch_of(a), batch_of(b) }
  local shape = join(batch, { a.shape[#a.shape - 1] }, { #b.shape > 1 and b.shape[#b.shape] or nil })
  return array.formula(dtypes.promote { a, b }, shape, function(at)
    local within = part(at, 1, #batch)
    return dot(row(a, within, at[#batch + 1] or 0), column(b, within, at[#at] or 0))
  end, a.shape[#a.shape])
end

function reference.linear(_, x, weight, bias)
  local dtype = dtypes.promote { x, weight, bias }
  return array.formula(dtype, array.with(x.shape, #x.shape, weight.shape[1]), function(at)
    local sum, size = dot(x:along({ [#at] = true }, at), row(weight, {}, at[#at]))
    if not bias then return sum, size end
    -- The product is rounded to the dtype before the bias is added.
    if dtypes.is_half(dtype) then size = size + abs(sum) * dtypes.facts[dtype].epsilon * 2 ^ 20 end
    return sum + bias:at(at), size + abs(bias:at(at))
  end, weight.shape[2])
end

function reference.quantized_linear(_, x, weight, scales, bias)
  local group = weight.shape[2] // scales.shape[2]
  return array.formula(dtypes.promote { x, bias }, array.with(x.shape, #x.shape, weight.shape[1]), function(at)
    local function scaled(w, i) return w * scales:at { at[#at], (i - 1) // group } end
    local real = array.map(row(weight, {}, at[#at]), scaled)
    local sum, size = dot(x:along({ [#at] = true }, at), real)
    local added = bias and bias:at(at) or 0
    return sum + added, size + abs(added)
  end, weight.shape[2])
end

-- A term's labels. The axes under the dots are labelled with digits that count down to the last of them.
local function labels_of(term, dotted)
  local labels = {}
  for label in term:gsub("%.%.%.", ("87654321"):sub(9 - dotted)):gmatch "%w" do
    labels[#labels + 1] = label
  end
  return labels
end

local function implicit_result(left)
  local once = {}
  for label in left:gmatch "%a" do
    if select(2, left:gsub(label, "")) == 1 then once[#once + 1] = label end
  end
  table.sort(once, function(a, b) return a:byte() < b:byte() end)
  return "..." .. table.concat(once)
end

function reference.einsum(_, equation, ...)
  local operands, left = { ... }, equation:match "^[^-]*"
  local terms, lengths, summed, most_dotted = {}, {}, {}, 0
  for term in left:gmatch "[^,]*" do
    local shape = operands[#terms + 1].shape
    local dotted = #shape - select(2, term:gsub("%a", ""))
    terms[#terms + 1], most_dotted = labels_of(term, dotted), math.max(most_dotted, dotted)
    for axis, label in ipairs(terms[#terms]) do
      if (lengths[label] or 1) == 1 then lengths[label] = shape[axis] end
    end
  end
  local kept = labels_of(equation:match "%->(.*)" or implicit_result(left), most_dotted)
  for label in pairs(lengths) do
    if not table.concat(kept):find(label) then summed[#summed + 1] = label end
  end
  local function length_of(label) return lengths[label] end
  local inner, all = array.map(summed, length_of), join(kept, summed)
  return array.formula(dtypes.promote(operands), array.map(kept, length_of), function(outer)
    local sum, size, places = 0, 0, {}
    for rest in array.each(inner) do
      local product = 1
      for i, place in ipairs(join(outer, rest)) do
        places[all[i]] = place
      end
      for i, operand in ipairs(operands) do
        product = product * operand:at(array.map(terms[i], function(label) return places[label] end))
      end
      sum, size = sum + product, size + abs(product)
    end
    return sum, size
  end, 20 * array.count(inner))
end

-- The scores of one query, keyed by the places of the keys that it may see, and the greatest of them.
local function scores_of(options, q, k, batch, i)
  local mask, limit = options.mask, options.key_length or k.shape[#k.shape - 1]
  if type(limit) == "table" then limit = limit:at { batch[1] or 0 } end
  if options.causal then limit = limit - (q.shape[#q.shape - 1] - 1 - i) end
  local query, scores, most = row(q, batch, i), {}, -math.huge
  for j = 0, limit - 1 do
    local bias = mask and mask:at(join(batch, { i, j })) or 0
    if mask and mask.dtype == "bool" then bias = bias == 1 and 0 or -math.huge end
    local score = dot(query, row(k, batch, j)) * (options.scale or 1 / math.sqrt(#query)) + bias
    if score ~= -math.huge then scores[j], most = score, math.max(most, score) end
  end
  return scores, most
end

function reference.attention(options, q, k, v)
  local batch = array.broadcast { batch_of(q), batch_of(k), batch_of(v) }
  local shape = join(batch, { q.shape[#q.shape - 1], v.shape[#v.shape] })
  return array.formula(dtypes.promote { q, k, v }, shape, function(at)
    local within = part(at, 1, #batch)
    local scores, most = scores_of(options, q, k, within, at[#at - 1])
    local values, sum, size, total = column(v, within, at[#at]), 0, 0, 0
    for j, score in pairs(scores) do
      local weight = math.exp(score - most)
      sum, size, total = sum + weight * values[j + 1], size + weight * abs(values[j + 1]), total + weight
    end
    if total == 0 then return 0 end
    return sum / total, 4 * size / total
  end, (k.shape[#k.shape] + 30) * k.shape[#k.shape - 1])
end

return reference
