local check_agreement = require "spec.session.agreement"

local BATCHES, SEEDS_IN_BATCH = 8, 50

describe("eager, unoptimized and optimized runs agree", function()
  for first = 1, BATCHES * SEEDS_IN_BATCH, SEEDS_IN_BATCH do
    it(("on the random programs from seed %d on"):format(first), function()
      for seed = first, first + SEEDS_IN_BATCH - 1 do
        check_agreement(seed)
      end
    end)
  end
end)
