--- LSTM and GRU, batch first. They differ only in their cell: its gates, and the states that it carries.
local ty = require "tycho"
local check = require "tycho.check"
local common = require "tycho.nn.common"
local Module = require "tycho.nn.module"
local Dropout = require("tycho.nn.plain").Dropout

---@class tycho.nn.Recurrent: tycho.nn.Module
---@field gates integer
---@field state_names string[]
---@field cell fun(self, from_input: tycho.Tensor, from_hidden: tycho.Tensor, state: tycho.Tensor[]): tycho.Tensor[]
---@overload fun(...): any
local Recurrent = Module:extend "Recurrent"

--- How the names of one direction of one layer end.
---@param level integer
---@param direction integer
---@return string
local function suffix(level, direction)
  return ("_l%d%s"):format(level - 1, direction == 2 and "_reverse" or "")
end

---@param inputs integer
---@param hidden integer
---@param options { num_layers: integer?, bidirectional: boolean?, bias: boolean?, dropout: number? }?
function Recurrent:init(inputs, hidden, options)
  local name = self.class_name
  local given = check.options(name, options, { num_layers = 1, bidirectional = false, bias = true, dropout = 0 })
  self.inputs, self.hidden = check.count(name, "inputs", inputs, 1), check.count(name, "the hidden size", hidden, 1)
  self.num_layers = check.count(name, "num_layers", given.num_layers, 1)
  self.directions = given.bidirectional and 2 or 1
  if given.dropout ~= 0 then self.dropout = Dropout(given.dropout) end
  local rows, bound = self.gates * self.hidden, self.hidden ^ -0.5
  for level = 1, self.num_layers do
    local widths = { level == 1 and self.inputs or self.directions * self.hidden, self.hidden }
    for direction = 1, self.directions do
      for i, source in ipairs { "ih", "hh" } do
        local ending = source .. suffix(level, direction)
        self["weight_" .. ending] = common.uniform({ rows, widths[i] }, bound)
        if given.bias then self["bias_" .. ending] = common.uniform({ rows }, bound) end
      end
    end
  end
end

--- Appends the steps of x [N, count * width] to a list. The gradient of a slice is as large as its source, so cutting
--- into quarters costs T log T where cutting step by step costs T squared.
---@param x tycho.Tensor
---@param count integer
---@param width integer
---@param steps tycho.Tensor[]
---@return tycho.Tensor[]
local function unstack(x, count, width, steps)
  if count == 1 then
    steps[#steps + 1] = x
    return steps
  end
  local most = count <= 8 and 1 or math.ceil(count / 4)
  for done = 0, count - 1, most do
    local part = math.min(most, count - done)
    unstack(ty.slice(x, done * width + 1, part * width, 2), part, width, steps)
  end
  return steps
end

--- Runs one direction of one layer over x [N, T, width], all of whose steps are projected in one product.
---@param layer tycho.nn.Recurrent
---@param ending string of its parameters' names
---@param is_reversed boolean
---@param x tycho.Tensor
---@param state tycho.Tensor[]
---@return tycho.Tensor outputs, tycho.Tensor[] state
local function sweep(layer, ending, is_reversed, x, state)
  local projected = ty.linear(x, layer["weight_ih" .. ending], layer["bias_ih" .. ending]):flatten(2)
  local steps, outputs = unstack(projected, x.shape[2], layer.gates * layer.hidden, {}), {}
  local weight, bias = layer["weight_hh" .. ending], layer["bias_hh" .. ending]
  for i = 1, #steps do
    local t = is_reversed and #steps + 1 - i or i
    state = layer:cell(steps[t], ty.linear(state[1], weight, bias), state)
    outputs[t] = state[1]
  end
  return ty.stack(outputs, 2), state
end

--- A state [N, hidden] for each direction of each layer, from the given tensors or zeros.
---@param layer tycho.nn.Recurrent
---@param x tycho.Tensor
---@param given tycho.Operand[]
---@return tycho.Tensor[][]
local function initial_states(layer, x, given)
  if given[#layer.state_names + 1] then check.fail("%s: too many arguments", layer.class_name) end
  local shape, states = { layer.num_layers * layer.directions, x.shape[1], layer.hidden }, {}
  local like = { dtype = layer.weight_hh_l0.dtype, device = x.device }
  for part, name in ipairs(layer.state_names) do
    local whole = given[part] and common.shaped(layer.class_name, "the initial " .. name, given[part], shape)
    for i = 1, shape[1] do
      states[i] = states[i] or {}
      states[i][part] = whole and whole[i] or ty.zeros(common.shape_from(x, { 1 }, layer.hidden), like)
    end
  end
  return states
end

---@param states tycho.Tensor[][]
---@return tycho.Tensor ...
local function stack_states(states)
  local stacked = {}
  for part in ipairs(states[1]) do
    local pieces = {}
    for i, state in ipairs(states) do
      pieces[i] = state[part]
    end
    stacked[part] = ty.stack(pieces)
  end
  return check.unpack(stacked)
end

--- Gives the last layer's outputs [N, T, directions * hidden], and then the final states.
---@param x tycho.Operand [N, T, inputs]
---@param ... tycho.Operand the initial states, each [layers * directions, N, hidden]
---@return tycho.Tensor outputs, tycho.Tensor ...
function Recurrent:forward(x, ...)
  x = common.shaped(self.class_name, "the input", x, { "N", "T", self.inputs })
  if x.shape[2] == 0 then check.fail("%s: the input %s has no steps", self.class_name, check.shape_text(x.shape)) end
  if x.shape[2] == -1 then check.fail("%s: a graph must know how many steps the input has", self.class_name) end
  local states = initial_states(self, x, { ... })
  for level = 1, self.num_layers do
    local outputs = {}
    for direction = 1, self.directions do
      local i = (level - 1) * self.directions + direction
      outputs[direction], states[i] = sweep(self, suffix(level, direction), direction == 2, x, states[i])
    end
    x = outputs[2] and ty.concat(outputs, 3) or outputs[1]
    if self.dropout and level < self.num_layers then x = self.dropout(x) end
  end
  return x, stack_states(states)
end

--- One of the gates of x [N, gates * hidden].
---@param x tycho.Tensor
---@param place integer
---@return tycho.Tensor
function Recurrent:gate(x, place)
  return ty.slice(x, (place - 1) * self.hidden + 1, self.hidden, 2)
end

local LSTM = Recurrent:extend "LSTM"
LSTM.gates, LSTM.state_names = 4, { "h", "c" }

-- In both cells one sigmoid of all the gates, though one has no use for it, is quicker than one of each strided slice.
function LSTM:cell(from_input, from_hidden, state)
  local INPUT, FORGET, CANDIDATE, OUTPUT = 1, 2, 3, 4
  local sums = from_input + from_hidden
  local gates = ty.sigmoid(sums)
  local c = self:gate(gates, FORGET) * state[2] + self:gate(gates, INPUT) * ty.tanh(self:gate(sums, CANDIDATE))
  return { self:gate(gates, OUTPUT) * ty.tanh(c), c }
end

local GRU = Recurrent:extend "GRU"
GRU.gates, GRU.state_names = 3, { "h" }

function GRU:cell(from_input, from_hidden, state)
  local RESET, UPDATE, CANDIDATE = 1, 2, 3
  local gates = ty.sigmoid(from_input + from_hidden)
  local remembered = self:gate(gates, RESET) * self:gate(from_hidden, CANDIDATE)
  local candidate = ty.tanh(self:gate(from_input, CANDIDATE) + remembered)
  return { candidate + self:gate(gates, UPDATE) * (state[1] - candidate) }
end

return { LSTM = LSTM, GRU = GRU }
