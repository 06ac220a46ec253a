local ALL = require("spec.ops.reference.dtypes").ALL
local inputs = require "spec.ops.inputs"

local any, edges = inputs.any, inputs.edges

-- These ops only move elements, so after a first case in every dtype the rest take one dtype of each width.
local function moving(ops, group)
  group.ops, group.dtypes, group[1].dtypes = ops, "float64 float32 int16 bool", ALL
  return group
end

return {
  moving("identity flip flatten squeeze shape_of", { { any { 2, 1, 3 } }, { any {} }, { any { 0, 3 } } }),
  moving("stop_gradient", { gradient = false, { any { 2, 3 } }, { any {} }, { any { 0 } } }),
  moving("shape_of", { { any { 2, 3, 4 }, axes = { -1, 1 } } }),
  moving("reshape", {
    { any { 2, 3, 4 }, { 4, -1 } },
    { any { 6, 4 }, { 2, 3, 1, 2, 2 } },
    { any { 2, 1, 3, 4 }, { 6, 2, 2 } },
    { any { 1, 1 }, {} },
    { any {}, { 1, 1 } },
    { any { 0, 3 }, { 3, -1, 2 } },
  }),
  moving("flatten", { { any { 2, 3, 2, 2 }, first = 2, last = -2 }, { any { 2, 3, 2 }, first = -2 } }),
  moving("squeeze", { { any { 1, 3, 1, 1 }, axes = { 1, -1 } } }),
  moving("unsqueeze", { { any { 2, 3 }, axes = { 1, -2 } }, { any {}, axes = 1 }, { any { 0 }, axes = -1 } }),
  moving("permute", {
    { any { 2, 3, 4 }, axes = { 3, 1, -2 } },
    { any { 0, 2 }, axes = { 2, 1 } },
    { any {}, axes = {} },
  }),
  moving("transpose", { { any { 2, 3, 4 } }, { any { 2, 3, 4 }, first = 3, second = 1 }, { any { 0, 2 } } }),
  moving("flip", { { any { 2, 3, 4 }, axes = { 1, -1 } } }),
  moving("broadcast_to", {
    { any { 3, 1 }, { 2, 3, 4 } },
    { any {}, { 3 } },
    { any { 1, 2 }, { 0, 2 } },
    { any {}, {} },
  }),
  moving("concat", {
    { any { 2, 3 }, any { 1, 3 }, any { 3, 3 } },
    { any { 2, 3, 2 }, any { 2, 0, 2 }, any { 2, 1, 2 }, axis = -2 },
    { any { 3 }, any({ 2 }):as "float16" },
    { any { 0 } },
    { any { 601, 613 }, any { 601, 5 }, axis = 2, dtypes = "float32" },
  }),
  moving("stack", {
    { any { 2, 3 }, any { 2, 3 }, axis = 2 },
    { any {}, any {}, any {} },
    { any { 0 }, any { 0 }, axis = -1 },
    { any { 3 }, any({ 3 }):as "uint8" },
  }),
  moving("pad", {
    { any { 2, 3 }, { { 1, 0 }, { 2, 1 } } },
    { any { 2, 3 }, { { 0, 2 } }, 1 },
    { any { 2, 3 }, { { 1, 1 }, { 0, 1 } }, any {} },
    { any { 0, 2 }, { { 1, 1 } } },
    { any {}, {} },
    { any { 3, 4 }, { { 2, 1 }, { 0, 3 } }, mode = "reflect" },
    { any { 2, 3 }, { { 3, 1 }, { 0, 2 } }, mode = "replicate" },
    { any { 2, 3 }, { { 2, 1 }, { 1, 3 } }, mode = "circular" },
    { any { 0, 3 }, { { 0, 0 }, { 1, 1 } }, mode = "reflect" },
  }),
  moving("tile", {
    { any { 2, 3 }, { 2, 2 } },
    { any { 2, 3 }, { 2 } },
    { any { 3 }, { 2, 1, 2 } },
    { any {}, { 3 } },
    { any { 2, 3 }, { 0, 2 } },
    { any { 0 }, { 2 } },
    { any { 37, 29 }, { 3, 2 } },
    { any { 2, 2, 2, 2, 2 }, { 2, 2, 2, 2, 2 }, dtypes = "int16" },
  }),
  moving("tril triu", {
    { any { 3, 4 } },
    { any { 2, 4, 3 }, diagonal = -1 },
    { edges { 3, 4 }, diagonal = 2 },
    { any { 3, 4 }, diagonal = -7 },
    { any { 3, 4 }, diagonal = 7 },
    { any { 3, 0 } },
    { any { 7, 211, 199 }, diagonal = 5, dtypes = "float32" },
    { any { 0, 3 } },
  }),
  moving("slice", {
    { any { 5, 3 }, 2, 3 },
    { any { 2, 7 }, -1, 3, axis = 2, step = -3 },
    { any { 4, 2, 5 }, { 0, 1 }, { 3, 2 }, axis = { 3, 1 }, step = { 2, 1 }, origin = 0 },
    { any { 3 }, 4, 0 },
  }),
  moving("update_slice", {
    { any { 5, 3 }, any { 2, 3 }, 2, 2 },
    { any { 2, 7 }, any { 2, 1 }, -1, 3, axis = 2, step = -3 },
    { any { 4, 2, 5 }, any {}, { 1, 2 }, { 3, 2 }, axis = { 3, 1 }, step = { 2, 1 } },
    { any { 4 }, any { 4 }, 4, 4, step = -1 },
    { any { 4 }, 1, 2, 2 },
    { any { 3 }, any { 0 }, 4, 0 },
    { any { 601, 613 }, any { 601, 301 }, 3, 301, axis = 2, step = 2, dtypes = "float32" },
  }),
}
