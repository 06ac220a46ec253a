--- Layers and losses. Parameters have PyTorch's names, layouts and initial distributions, so its checkpoints load.
local losses = require "tycho.nn.losses"
local Module = require "tycho.nn.module"
local normalization = require "tycho.nn.normalization"
local plain = require "tycho.nn.plain"
local recurrent = require "tycho.nn.recurrent"
local weighted = require "tycho.nn.weighted"

return {
  Module = Module,
  buffer = Module.buffer,
  Sequential = require "tycho.nn.sequential",

  Linear = weighted.Linear,
  Conv2d = weighted.Conv2d,
  Embedding = weighted.Embedding,
  LayerNorm = normalization.LayerNorm,
  BatchNorm2d = normalization.BatchNorm2d,
  Dropout = plain.Dropout,
  ReLU = plain.ReLU,
  GELU = plain.GELU,
  MaxPool2d = plain.MaxPool2d,
  Flatten = plain.Flatten,
  MultiheadAttention = require "tycho.nn.attention",
  LSTM = recurrent.LSTM,
  GRU = recurrent.GRU,

  cross_entropy = losses.cross_entropy,
  binary_cross_entropy = losses.binary_cross_entropy,
  mse = losses.mse,
}
