--- Feeding a training loop, and watching it.
return {
  batches = require "tycho.data.batches",
  progress = require "tycho.data.progress",
}
