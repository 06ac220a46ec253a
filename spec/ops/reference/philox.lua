-- Philox4x32-10: four 32-bit words from a counter of four and a key of two.
local WORD = 0xffffffff

return function(counter, key)
  local a, b, c, d = table.unpack(counter)
  for round = 0, 9 do
    local left, right = 0xD2511F53 * a, 0xCD9E8D57 * c
    local low_key, high_key = key[1] + round * 0x9E3779B9 & WORD, key[2] + round * 0xBB67AE85 & WORD
    a, b, c, d = right >> 32 ~ b ~ low_key, right & WORD, left >> 32 ~ d ~ high_key, left & WORD
  end
  return { a, b, c, d }
end
