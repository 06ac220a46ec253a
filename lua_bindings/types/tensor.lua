---@meta

---@alias tycho.Dtype string "float16" to "float64", "bfloat16", "int8" to "int64", "uint8" to "uint64", or "bool"

--- Whatever can stand for a tensor. A table is a list of numbers or booleans, or of such lists.
---@alias tycho.Operand tycho.Tensor|number|boolean|any[]

--- The functions of the module that are also methods, beside the ops.
---@class tycho.Methods: tycho.Ops
local methods = {}

--- One element as a Lua number or boolean: the only one, or the one at the given positions.
---@param x tycho.Operand
---@param ... integer
---@return any
function methods.item(x, ...) end

--- The elements as nested tables, or the only one at rank 0.
---@param x tycho.Operand
---@return any
function methods.totable(x) end

--- The elements' bytes, in row-major order and the machine's byte order.
---@param x tycho.Operand
---@return string
function methods.tobytes(x) end

--- The same values on a device.
---@param x tycho.Operand
---@param device string|tycho.Device
---@return tycho.Tensor
function methods.to(x, device) end

--- Changes a variable's own device or dtype.
---@param variable tycho.Variable
---@param target string
---@return tycho.Variable
function methods.move(variable, target) end

--- Lets the next op that is given x reuse its buffer, after which x cannot be used.
---@param x tycho.Tensor
---@return tycho.Tensor x
function methods.donate(x) end

--- Releases x now, rather than when it is collected.
---@param x tycho.Tensor
function methods.free(x) end

methods.equal = require("tycho.derived").equal
methods.allclose = require("tycho.derived").allclose
methods.split = require("tycho.derived").split

---@class tycho.Tensor: tycho.Methods
---@field shape integer[]
---@field dtype tycho.Dtype
---@field device string
---@field ndim integer
---@field size integer
---@field name string? this and the next few are for a symbolic tensor, and describe its node
---@field op string?
---@field attrs table<string, any>?
---@field inputs tycho.Tensor[]?
---@field outputs tycho.Tensor[]?
---@field consumers tycho.Tensor[]?
---@field control_inputs tycho.Tensor[]?
---@field colocate_with tycho.Tensor[]?
---@field named fun(self: tycho.Tensor, name: string): tycho.Tensor
---@field [integer|table|tycho.Tensor] any a subscript gives a tensor, but is assigned any operand
---@operator add(tycho.Operand): tycho.Tensor
---@operator sub(tycho.Operand): tycho.Tensor
---@operator mul(tycho.Operand): tycho.Tensor
---@operator div(tycho.Operand): tycho.Tensor
---@operator idiv(tycho.Operand): tycho.Tensor
---@operator mod(tycho.Operand): tycho.Tensor
---@operator pow(tycho.Operand): tycho.Tensor
---@operator band(tycho.Operand): tycho.Tensor
---@operator bor(tycho.Operand): tycho.Tensor
---@operator bxor(tycho.Operand): tycho.Tensor
---@operator unm: tycho.Tensor
---@operator bnot: tycho.Tensor
---@operator len: integer

--- Shared mutable state. Used as a tensor, it stands for its present value.
---@class tycho.Variable: tycho.Tensor
---@operator add(tycho.Operand): tycho.Tensor
---@operator sub(tycho.Operand): tycho.Tensor
---@operator mul(tycho.Operand): tycho.Tensor
---@operator div(tycho.Operand): tycho.Tensor
---@operator pow(tycho.Operand): tycho.Tensor
---@operator unm: tycho.Tensor
