--- Losses. Each computes in at least float32 and answers in its prediction's dtype. None reads a value, and none
--- broadcasts a target: [N, 1] against [N] would quietly compare every pair.
local ty = require "tycho"
local check = require "tycho.check"
local numbers = require "tycho.numbers"
local common = require "tycho.nn.common"

local losses = {}
local none = check.none

---@param caller string
---@param options table?
---@param defaults table<string, any> those besides the reduction
---@return table<string, any>
local function loss_options(caller, options, defaults)
  defaults.reduction = "mean"
  local given = check.options(caller, options, defaults)
  if given.reduction ~= "mean" and given.reduction ~= "sum" and given.reduction ~= "none" then
    check.fail('%s: reduction must be "mean", "sum" or "none", not "%s"', caller, given.reduction)
  end
  return given
end

---@param each tycho.Tensor
---@param reduction string
---@param prediction tycho.Tensor
---@param shares tycho.Tensor? how much each loss counts towards a mean, if not 1
---@return tycho.Tensor
local function reduce(each, reduction, prediction, shares)
  local loss = each
  if reduction == "sum" then loss = each:sum() end
  if reduction == "mean" then loss = shares and each:mean() / shares:mean() or each:mean() end
  return prediction.dtype:find "float" and numbers.cast(loss, prediction.dtype) or loss
end

--- A target or a weight in the dtype of x.
---@param value tycho.Operand
---@param x tycho.Tensor
---@return tycho.Tensor
local function like(value, x)
  if check.has_values(value) then return numbers.cast(value --[[@as tycho.Tensor]], x.dtype) end
  return ty.tensor(value, { dtype = x.dtype })
end

--- A target in the dtype of x, whose shape it must have.
---@param caller string
---@param target tycho.Operand
---@param x tycho.Tensor
---@return tycho.Tensor
local function matching(caller, target, x)
  local shape = check.shape(caller, x)
  return common.shaped(caller, "the target", target and check.on_behalf(caller, like, target, x), shape)
end

--- share * cost, where no share of an infinite cost is 0.
---@param share tycho.Tensor
---@param cost tycho.Tensor
---@return tycho.Tensor
local function share_of(share, cost)
  return share * ty.where(ty.band(share:eq(0), cost:isinf()), 0, cost)
end

--- The squared difference.
---@param prediction tycho.Operand
---@param target tycho.Operand
---@param options { reduction: string? }?
---@return tycho.Tensor
function losses.mse(prediction, target, options)
  local given = loss_options("mse", options, {})
  prediction = check.tensor(prediction, "mse")
  local x = numbers.widen(prediction)
  local difference = x - matching("mse", target, x)
  return reduce(difference * difference, given.reduction, prediction)
end

-- Two classes

local GREATEST_COST = 100 -- of a probability of 0, as in PyTorch

--- The costs -log(p) and -log(1 - p). No logarithm sees a 0, which would make its gradient NaN.
---@param p tycho.Tensor
---@return tycho.Tensor, tycho.Tensor
local function probability_costs(p)
  local function cost(is_impossible, logarithm)
    local costs = -logarithm(ty.where(is_impossible, 0.5, p))
    return ty.where(is_impossible, GREATEST_COST, ty.minimum(costs, GREATEST_COST))
  end
  return cost(p:eq(0), ty.log), cost(p:eq(1), function(q) return ty.log1p(-q) end)
end

--- -(target log p + (1 - target) log(1 - p)), where p is the prediction, or with `logits` its sigmoid.
---@param prediction tycho.Operand
---@param target tycho.Operand
---@param options { logits: boolean?, weight: tycho.Operand?, pos_weight: tycho.Operand?, reduction: string? }?
---@return tycho.Tensor
function losses.binary_cross_entropy(prediction, target, options)
  local caller = "binary_cross_entropy"
  local given = loss_options(caller, options, { logits = false, weight = none, pos_weight = none })
  prediction = check.tensor(prediction, caller)
  local x = numbers.widen(prediction)
  local function weighted(share, weight)
    return weight and share * like(weight, x):broadcast_to(x:shape_of()) or share
  end
  target = matching(caller, target, x)
  local if_true, if_false
  if given.logits then
    if_true, if_false = ty.softplus(-x), ty.softplus(x)
  else
    if_true, if_false = probability_costs(x)
  end
  local true_share = weighted(weighted(target, given.pos_weight), given.weight)
  local each = share_of(true_share, if_true) + share_of(weighted(1 - target, given.weight), if_false)
  return reduce(each, given.reduction, prediction)
end

-- Many classes. Below, `log_p` has the classes on its last axis.

---@param log_p tycho.Tensor
---@param probabilities tycho.Tensor
---@param weight tycho.Tensor?
---@return tycho.Tensor
local function expected_cost(log_p, probabilities, weight)
  return share_of(weight and probabilities * weight or probabilities, -log_p):sum(-1)
end

--- Mixes in the cost of a uniform target.
---@param each tycho.Tensor
---@param log_p tycho.Tensor
---@param given table
---@return tycho.Tensor
local function smoothed(each, log_p, given)
  local smoothing = given.label_smoothing
  if smoothing == 0 then return each end
  local classes = log_p:shape_of(-1):squeeze():astype(log_p.dtype) -- which a graph may not know until it runs
  local spread = expected_cost(log_p, smoothing / classes, given.weight)
  return smoothing == 1 and spread or (1 - smoothing) * each + spread
end

---@param log_p tycho.Tensor
---@param labels tycho.Tensor
---@param given table
---@return tycho.Tensor each, tycho.Tensor? shares
local function label_costs(log_p, labels, given)
  local places, is_counted, shares = { origin = given.origin, from_end = false }, nil, nil
  if given.ignore_index then
    if type(given.ignore_index) ~= "number" or given.ignore_index % 1 ~= 0 then
      check.fail("cross_entropy: ignore_index must be an integer, not %s", tostring(given.ignore_index))
    end
    is_counted = labels:astype("int64"):ne(given.ignore_index)
    labels = ty.where(is_counted, labels, given.origin)
  end
  local picked = check.on_behalf("cross_entropy: the labels", ty.gather, log_p, labels:unsqueeze(-1), -1, places)
  local each = ty.neg(picked:squeeze(-1))
  if given.weight then
    shares = given.weight:take(labels, 1, places)
    each = share_of(shares, each)
  end
  each = smoothed(each, log_p, given)
  if not is_counted then return each, shares end
  return ty.where(is_counted, each, 0), ty.where(is_counted, shares or like(1, each), 0)
end

--- The order of axes that puts the classes last, and the shape of the other axes.
---@param shape integer[]
---@param axis integer
---@return integer[] order, integer[] others
local function classes_last(shape, axis)
  local order, others = {}, {}
  local place = axis < 0 and #shape + axis + 1 or axis
  if not shape[place] then
    local text = check.shape_text(shape)
    check.fail("cross_entropy: the logits %s have no axis %s for the classes; positions start at 1", text, axis)
  end
  for i, length in ipairs(shape) do
    if i ~= place then
      order[#order + 1], others[#others + 1] = i, length
    end
  end
  order[#order + 1] = place
  return order, others
end

--- Whether a target has an axis for the classes, and so gives probabilities and not labels.
---@param target tycho.Operand
---@param rank integer of the logits
---@return boolean
local function is_probabilities(target, rank)
  if check.has_values(target) then return target.ndim == rank and target.dtype:find "float" ~= nil end
  return type(target) == "table" and ty.tensor(target, { dtype = "float64" }).ndim == rank
end

---@class tycho.nn.CrossEntropyOptions
---@field origin integer? the label of the first class, 1 unless given
---@field axis integer? of the classes: 2, or 1 for a vector
---@field weight tycho.Operand? one for each class
---@field ignore_index integer? a label that adds no loss
---@field label_smoothing number?
---@field reduction string?

--- -log softmax(logits) at each label, or its expectation under a target of probabilities.
---@param logits tycho.Operand [N, classes, ...] or [classes]
---@param target tycho.Operand integer labels [N, ...], or floats in the shape of the logits
---@param options tycho.nn.CrossEntropyOptions?
---@return tycho.Tensor
function losses.cross_entropy(logits, target, options)
  local caller = "cross_entropy"
  logits = check.tensor(logits, caller)
  local shape = check.shape(caller, logits)
  local given = loss_options(caller, options, {
    origin = 1, axis = #shape > 1 and 2 or 1, weight = none, ignore_index = none, label_smoothing = 0,
  })
  common.check_origin(caller, given.origin)
  numbers.check(caller, "label_smoothing", given.label_smoothing, "from 0 to 1")
  local x, order, others = numbers.widen(logits), classes_last(shape, given.axis)
  local log_p = x:permute(order):log_softmax(-1)
  given.weight = given.weight and common.shaped(caller, "weight", like(given.weight, x), { x.shape[order[#order]] })

  if is_probabilities(target, x.ndim) then
    if given.ignore_index then check.fail "cross_entropy: ignore_index needs labels, not probabilities" end
    local each = expected_cost(log_p, matching(caller, target, x):permute(order), given.weight)
    return reduce(smoothed(each, log_p, given), given.reduction, logits)
  end
  local labels = common.shaped(caller, "the labels", target and common.positions(caller, "the labels", target), others)
  local each, shares = label_costs(log_p, labels, given)
  return reduce(each, given.reduction, logits, shares)
end

return losses
