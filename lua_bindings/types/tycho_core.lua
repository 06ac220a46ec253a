---@meta tycho_core

--- The native half of the package, for its own Lua modules.
---@class tycho.Core: tycho.Functions, tycho.CoreGraphs, tycho.CoreDevices
---@field public_ops tycho.Ops
---@field internal_ops table<string, fun(...): tycho.Tensor>
---@field methods table<string, function|integer> what a tensor's string keys look up
local core = {}

---@type tycho.Methods
local methods
core.item, core.totable, core.tobytes = methods.item, methods.totable, methods.tobytes
core.to, core.move, core.donate, core.free = methods.to, methods.move, methods.donate, methods.free

--- Raises an error at the nearest line of the script.
---@param message string
function core.fail(message) end

--- The folder of the file that calls it is taken for the package's.
---@param tostring fun(x: tycho.Tensor): string
function core.install(tostring) end

--- Loads an op library, unless one of its functions would take a name that either table has.
---@param path string
---@param module table
---@param tensor_fields table
---@return string[] ops, string[] devices, table<string, function> functions
function core.load_library(path, module, tensor_fields) end

--- Whether a tensor is marked for the next op to take.
---@param x tycho.Tensor
---@return boolean
function core.is_donated(x) end

--- Why a tensor cannot be used, or nothing if it can.
---@param x tycho.Tensor
---@return "freed"|"donated"|nil
function core.fate(x) end

--- Calls fn under a tape. Gives the gradient of its first result for each source, and then all its results.
---@param sources tycho.Tensor[]
---@param fn function
---@return tycho.Tensor[] gradients, tycho.Tensor value, any ...
function core.differentiate(sources, fn, ...) end

--- The same value, whose gradient reaches the arguments through `backward`.
---@param backward function
---@param value tycho.Tensor
---@param ... tycho.Tensor
---@return tycho.Tensor
function core.attach_gradient(backward, value, ...) end

--- Replaces a file in one step, or leaves it as it was.
---@param path string
---@param bytes string
---@return string? problem
function core.save_bytes(path, bytes) end

--- Makes a folder, and those above it, unless it is there.
---@param path string
---@return string? problem
function core.make_folder(path) end

--- Whether standard error is a terminal.
---@return boolean
function core.is_terminal() end

return core
