---@meta

---@class tycho.TensorOptions: tycho.Options
---@field dtype? tycho.Dtype

---@class tycho.Settings
---@field threads? integer
---@field memory_limit? number|false bytes; 0, false and math.huge lift the limit
---@field placement? "copy"|"warn"|"error"
---@field forwarding? boolean
---@field soft_placement? boolean

---@class tycho.Memory
---@field live integer bytes in use
---@field peak integer the most bytes that have been in use
---@field cached integer bytes kept for reuse
---@field buffers integer buffers outstanding
---@field allocations integer buffers ever handed out
---@field forwarded integer buffers ever passed from an input to an output

---@class tycho.DeviceInfo
---@field name string
---@field kind string
---@field description string
---@field memory tycho.Memory

---@alias tycho.Saved tycho.Tensor|tycho.Variable|table<string, tycho.Tensor|tycho.Variable>

--- The functions that the module takes from tycho_core as they are.
---@class tycho.Functions
---@field version string
---@field register_device fun(name: string, definition?: tycho.DeviceDefinition): tycho.Device
---@field with_device fun(device: string|tycho.Device, fn: function, ...): ...
local functions = {}

--- A tensor of a number, a boolean or nested tables, or a copy of a tensor.
---@param data tycho.Operand
---@param options? tycho.TensorOptions
---@return tycho.Tensor
function functions.tensor(data, options) end

--- A tensor of bytes in row-major order and the machine's byte order. It is a vector unless a shape is given.
---@param bytes string
---@param dtype tycho.Dtype
---@param shape? integer|integer[]
---@param options? tycho.Options
---@return tycho.Tensor
function functions.frombytes(bytes, dtype, shape, options) end

--- A new variable with this first value.
---@param value tycho.Operand
---@param options? tycho.TensorOptions
---@return tycho.Variable
function functions.variable(value, options) end

--- Whether a value is a tensor. A variable is not one.
---@param value any
---@return boolean
function functions.is_tensor(value) end

---@param value any
---@return boolean
function functions.is_variable(value) end

--- Restarts the random generator.
---@param seed integer
function functions.seed(seed) end

--- The generator's own variable: int64 [seed, counter].
---@return tycho.Variable
function functions.random_state() end

--- Changes the given settings, and gives all of them as they were.
---@param settings? tycho.Settings
---@return tycho.Settings
function functions.configure(settings) end

---@param device? string the CPU unless given
---@return tycho.Memory
function functions.memory(device) end

--- Gives a device's cached buffers back to the system.
---@param device? string the CPU unless given
function functions.trim(device) end

---@return tycho.DeviceInfo[]
function functions.devices() end

--- Waits for the work that is queued on a device, or on all of them.
---@param device? string|tycho.Device
function functions.synchronize(device) end

--- Runs an op by name, internal ones too.
---@param name string
---@param inputs (tycho.Operand|false)[] false holds the place of an optional one that is absent
---@param attrs? table<string, any> may also name the device
---@return tycho.Tensor ...
function functions.execute(name, inputs, attrs) end

--- The signature of every op.
---@return table[]
function functions.ops() end

--- Seconds on a monotonic clock.
---@return number
function functions.now() end

--- Reads a file in the format that its extension names.
---@param path string
---@param options? table
---@return any value, any names
function functions.load(path, options) end

--- Writes a file atomically, in the format that its extension names.
---@param path string
---@param value tycho.Saved
---@param options? table
function functions.save(path, value, options) end

--- What `load` gives for a file of these bytes.
---@param bytes string
---@param format string
---@param options? table
---@return any value, any names
function functions.decode(bytes, format, options) end

--- The bytes that `save` writes.
---@param value tycho.Saved
---@param format string
---@param options? table
---@return string
function functions.encode(value, format, options) end

--- What `require "tycho"` gives.
---@class tycho: tycho.Functions, tycho.Methods
local ty = {}

ty.grad = require("tycho.autodiff").grad
ty.value_and_grad = require("tycho.autodiff").value_and_grad
ty.custom_gradient = require("tycho.autodiff").custom_gradient
ty.compile = require "tycho.compile"
ty.cond = require("tycho.control").cond
ty.while_loop = require("tycho.control").while_loop
ty.graph = require("tycho.graph").new
ty.load_graph = require("tycho.graph").load
ty.placeholder = require("tycho.graph").placeholder
ty.session = require("tycho.session").new
ty.load_library = require "tycho.library"(ty)
