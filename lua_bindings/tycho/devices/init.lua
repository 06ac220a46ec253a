--- Devices written in Lua on the public API. Each of these makes one, and any can be `over` another.
return {
  logging = require "tycho.devices.logging",
  profiler = require "tycho.devices.profiler",
  checked = require "tycho.devices.checked",
  meta = require "tycho.devices.meta",
  quantized = require "tycho.devices.quantized",
  parallel = require "tycho.devices.parallel",
}
