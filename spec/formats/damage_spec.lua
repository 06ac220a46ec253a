-- Damages a sample of each format at every byte. Under the sanitizers this is the search for bad reads.
local files = require "spec.support.files"
local ty = require "tycho"

local npy = files.npy(">i2", "(2, 3)", "abcdefghijkl")
local members = { { "a.npy", npy }, { "b.npy", files.npy("|b1", "()", "\1", 2) } }
local header = '{"__metadata__":{"k":"v"},"a":{"dtype":"I16","shape":[2,1],"data_offsets":[1,5]},'
  .. '"b":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]}}'
local csv = '\xef\xbb\xbfa;"b ""c"""\r\n1.234,5;-2e3\r\n\r\n;"nan"\r\n'

local samples = {
  idx = { "idx", files.idx(0x0b, { 2, 3 }, "abcdefghijkl") },
  ["gzipped idx"] = { "idx", files.gzip(files.idx(0x0b, { 2, 3 }, "abcdefghijkl")) },
  npy = { "npy", npy },
  npz = { "npz", files.zip(members) },
  ["deflated ZIP64 npz"] = { "npz", files.zip(members, { deflate = true, zip64 = true }) },
  safetensors = { "safetensors", files.safetensors(header, "\1abcd") },
  csv = { "csv", csv, may_end_anywhere = true },
  ["gzipped csv"] = { "csv", files.gzip(csv), may_end_anywhere = true },
}

-- Whether the bytes decode. What they give must be usable, and a refusal must be about the bytes.
local function decodes(bytes, format)
  local ok, result = pcall(ty.decode, bytes, format)
  if not ok then
    assert(result:find "decode: ." and not result:find "out of memory", result)
    return false
  end
  for _, tensor in pairs(ty.is_tensor(result) and { result } or result) do
    tensor:tobytes()
  end
  return true
end

local function buffers()
  collectgarbage()
  return ty.memory().buffers
end

describe("damaged", function()
  for name, sample in pairs(samples) do
    local format, bytes = table.unpack(sample)

    it(name .. " is read or refused, and leaks nothing", function()
      local before, state, refused = buffers(), 1, 0
      assert.is_true(decodes(bytes, format))
      for at = 1, #bytes do
        assert(not decodes(bytes:sub(1, at - 1), format) or sample.may_end_anywhere, "read when cut at " .. at)
        state = state * 48271 % 0x7fffffff
        for _, byte in ipairs { 0, 0xff, bytes:byte(at) ~ 1, state % 256 } do
          if not decodes(bytes:sub(1, at - 1) .. string.char(byte) .. bytes:sub(at + 1), format) then
            refused = refused + 1
          end
        end
      end
      assert.is_true(refused > 0)
      assert.equal(before, buffers())
    end)
  end
end)
