-- Finds the lines of a file that are nearest in meaning to a query.
local models = require "tycho.models"

local options, words = dofile(arg[0]:match "^(.-)[^/]*$" .. "command_line.lua")([[
usage: semantic_search.lua [OPTION]... FILE QUERY
  --model NAME   a folder, or a model on huggingface.co (sentence-transformers/all-MiniLM-L6-v2)
  --top N        how many lines to show (5)
  --device NAME  where to compute (cpu)
]], 2)

local lines = {}
for line in io.lines(words[1]) do
  lines[#lines + 1] = line:match "^%s*(.*%S)"
end
assert(#lines > 0, words[1] .. " has no text")

local model = models.load(options.model):to(options.device)
local vectors, query = model:embed(lines), model:embed(table.concat(words, " ", 2))
local cosines = vectors:matmul(query) / (vectors:norm(2) * query:norm())

local scores, places = cosines:topk(math.min(options.top, #lines))
for i = 1, #places do
  print(("%.3f  %s"):format(scores:item(i), lines[places:item(i)]))
end
