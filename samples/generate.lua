-- Continues a prompt with a language model, printing the text as it comes.
local ty, models = require "tycho", require "tycho.models"

local options, words = dofile(arg[0]:match "^(.-)[^/]*$" .. "command_line.lua")([[
usage: generate.lua [OPTION]... PROMPT
  --model NAME     a folder, or a model on huggingface.co (distilbert/distilgpt2)
  --chat           ask an assistant that speaks ChatML, such as HuggingFaceTB/SmolLM2-135M-Instruct
  --max-tokens N   the most tokens to add (100)
  --temperature X  0 for the likeliest tokens, and more for bolder ones; the model's own unless given
  --top-k N        draw from only the N likeliest tokens
  --top-p X        draw from only the likeliest tokens whose chances add up to X
  --seed N         for the draws (0)
  --int8           round the weights to 8 bits, which is faster
  --device NAME    where to compute (cpu)
]], 1)

local model, prompt = models.load(options.model):to(options.device), table.concat(words, " ")
if options.int8 then model:quantize() end
ty.seed(options.seed)

if options.chat then
  assert(model:tokenizer():id "<|im_start|>", options.model .. " has no ChatML tokens")
  prompt = "<|im_start|>user\n" .. prompt .. "<|im_end|>\n<|im_start|>assistant\n"
end
local pieces = model:stream(prompt, {
  max_tokens = options.max_tokens,
  temperature = options.temperature,
  top_k = options.top_k,
  top_p = options.top_p,
})

if not options.chat then io.write(prompt) end
for piece in pieces do
  io.write(piece):flush()
end
print()
