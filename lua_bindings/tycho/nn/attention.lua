--- Multi-head attention, batch first.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.nn.common"
local Module = require "tycho.nn.module"
local Dropout = require("tycho.nn.plain").Dropout
local Linear = require("tycho.nn.weighted").Linear

local NAME = "MultiheadAttention"
local SEPARATE_WEIGHTS = { "q_proj_weight", "k_proj_weight", "v_proj_weight" }

---@class tycho.nn.MultiheadAttention: tycho.nn.Module
---@overload fun(...): any
local MultiheadAttention = Module:extend(NAME)

---@param outputs integer
---@param inputs integer
---@return tycho.Variable
local function xavier_uniform(outputs, inputs)
  return common.uniform({ outputs, inputs }, math.sqrt(6 / (outputs + inputs)))
end

---@param width integer
---@param heads integer
---@param options { bias: boolean?, dropout: number?, kdim: integer?, vdim: integer? }?
function MultiheadAttention:init(width, heads, options)
  width, heads = check.count(NAME, "the width", width, 1), check.count(NAME, "heads", heads, 1)
  if width % heads ~= 0 then check.fail("%s: %d heads do not divide the width %d", NAME, heads, width) end
  local given = check.options(NAME, options, { bias = true, dropout = 0, kdim = width, vdim = width })
  self.width, self.heads = width, heads
  self.kdim, self.vdim = check.count(NAME, "kdim", given.kdim, 1), check.count(NAME, "vdim", given.vdim, 1)
  if given.dropout ~= 0 then self.dropout = Dropout(given.dropout) end
  if self.kdim == width and self.vdim == width then
    self.in_proj_weight = xavier_uniform(3 * width, width)
  else
    for part, inputs in ipairs { width, self.kdim, self.vdim } do
      self[SEPARATE_WEIGHTS[part]] = xavier_uniform(width, inputs)
    end
  end
  self.out_proj = Linear(width, width, { bias = given.bias })
  if given.bias then
    self.in_proj_bias = common.parameter(ty.zeros { 3 * width })
    self.out_proj.bias:assign(0)
  end
end

--- Projects { query, key, value }. Self-attention needs only one product.
---@param layer tycho.nn.MultiheadAttention
---@param inputs tycho.Tensor[]
---@return tycho.Tensor[]
local function project(layer, inputs)
  if inputs[1] == inputs[2] and inputs[1] == inputs[3] then
    return ty.linear(inputs[1], layer.in_proj_weight, layer.in_proj_bias):split(layer.width, 3)
  end
  local function third(packed, part)
    return packed and ty.slice(packed, (part - 1) * layer.width + 1, layer.width):donate()
  end
  local projected = {}
  for part, x in ipairs(inputs) do
    local weight = third(layer.in_proj_weight, part) or layer[SEPARATE_WEIGHTS[part]]
    projected[part] = ty.linear(x, weight, third(layer.in_proj_bias, part))
  end
  return projected
end

--- [N, L, width] as [N, heads, L, width / heads].
---@param layer tycho.nn.MultiheadAttention
---@param x tycho.Tensor
---@return tycho.Tensor
local function split_heads(layer, x)
  return x:reshape(common.shape_from(x, { 1, 2 }, layer.heads, math.floor(layer.width / layer.heads))):transpose(2, 3)
end

--- The options of the attention op, with one mask that broadcasts over [N, heads, L, S].
---@param options table?
---@param key tycho.Tensor
---@return table
local function masking(options, key)
  local none = check.none
  local given = check.options(NAME, options, { mask = none, key_mask = none, key_length = none, causal = false })
  local mask = given.mask and check.tensor(given.mask, "MultiheadAttention")
  if mask and mask.ndim == 3 then mask = mask:unsqueeze(2) end
  if given.key_mask then
    local is_seen = common.shaped(NAME, "key_mask", given.key_mask, { key.shape[1], key.shape[2] }):unsqueeze { 2, 3 }
    if is_seen.dtype ~= "bool" then check.fail("%s: key_mask must be bool, not %s", NAME, is_seen.dtype) end
    mask = mask and ty.where(is_seen, mask, mask.dtype:find "float" and -math.huge or false) or is_seen
  end
  return { mask = mask, key_length = given.key_length, causal = given.causal }
end

--- Whether an argument is the options, which may follow any of the operands.
---@param value any
---@return boolean
local function is_options(value)
  return type(value) == "table" and value[1] == nil
end

---@param query tycho.Operand [N, L, width]
---@param key tycho.Operand? [N, S, kdim]; the query unless given
---@param value tycho.Operand? [N, S, vdim]; the key unless given
---@param options { mask: tycho.Operand?, key_mask: tycho.Operand?, key_length: tycho.Operand?, causal: boolean? }?
---@return tycho.Tensor
function MultiheadAttention:forward(query, key, value, options)
  if is_options(key) then
    key, options = nil, key --[[@as table]]
  elseif is_options(value) then
    value, options = nil, value --[[@as table]]
  end
  query = common.shaped(NAME, "the query", query, { "N", "L", self.width })
  key = common.shaped(NAME, "the key", key or query, { query.shape[1], "S", self.kdim })
  value = common.shaped(NAME, "the value", value or key, { query.shape[1], key.shape[2], self.vdim })
  local projected = project(self, { query, key, value })
  local q, k, v = split_heads(self, projected[1]), split_heads(self, projected[2]), split_heads(self, projected[3])
  return self.out_proj(common.attend(q, k, v, masking(options, key), self.dropout):transpose(2, 3):flatten(3))
end

return MultiheadAttention
