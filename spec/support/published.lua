-- Models that specs download.
local hub = require "tycho.hub"

local published = {}

-- Mirrors of huggingface.co do not all carry these.
local OPTIONAL = { ["HuggingFaceTB/SmolLM2-135M-Instruct"] = true }

-- Calls a test's own `pending` if the server refuses an optional model. Any other failure is the test's to meet.
function published.need(model, pending)
  if not OPTIONAL[model] then return end
  local fetched, message = pcall(hub.folder, model, { required = { "config.json" } })
  if not fetched and message:find "HTTP 40[34]" then pending(message) end
end

return published
