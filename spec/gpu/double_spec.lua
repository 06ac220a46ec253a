-- The double itself: that it runs right programs rightly, and catches wrong ones.
local gpu = require "spec.support.gpu"
local files = require "spec.support.files"
local shell = require "spec.support.shell"

local it = gpu.it_with_toolkit

-- The line that a probe prints when each of its 64 threads has stored a number.
local function line_of(number_of)
  local numbers = {}
  for t = 0, 63 do
    numbers[t + 1] = number_of(t)
  end
  return table.concat(numbers, " ") .. "\n"
end

local ZEROS, GARBAGE = line_of(function() return 0 end), line_of(function() return -1 end)

local function prints(output, probe, body) assert.same({ output, 0 }, { gpu.probe(probe, body) }) end
local function computes(body, number_of) prints(line_of(number_of), "kernel", body) end

local function refuses(pattern, probe, body)
  local output, status = gpu.probe(probe, body)
  assert.matches("CUDA double: .*" .. pattern, output)
  assert.equal(70, status)
end

local function run_script(environment, source)
  local script = shell.quote('local ty, double = require "tycho", require "double.control"\n' .. source)
  return shell.output(("%s scripts/on-double scripts/lua -e %s"):format(environment, script))
end

describe("the double's threads", function()
  local SWAP = "__shared__ int s[64]; s[t] = t; %s p.out[t] = s[63 - t];"

  it("meet at a barrier", function() computes(SWAP:format "__syncthreads();", function(t) return 63 - t end) end)

  it("show a missing barrier as garbage", function() assert.matches("%-1", (gpu.probe("kernel", SWAP:format ""))) end)

  it("run in no fixed order", function()
    local output = gpu.probe("kernel", "__shared__ int last; p.out[t] = atomicExch(&last, t);")
    assert.matches("^[-%d ]+\n$", output)
    assert.not_equal(line_of(function(t) return t - 1 end), output)
    local blocks = gpu.probe("kernel", "if (t == 0) p.out[1 + p.out[0]++] = blockIdx.x;")
    assert.matches("^8 ", blocks)
    assert.not_matches("^8 0 1 2 3 4 5 6 7", blocks)
  end)

  it("shuffle and vote as CUDA's guide says", function()
    computes("p.out[t] = __shfl_sync(~0u, t, 11, 8);", function(t) return t // 8 * 8 + 3 end)
    computes("p.out[t] = __shfl_xor_sync(~0u, (long long)t << 40, 5) >> 40;", function(t) return t ~ 5 end)
    computes("p.out[t] = 2 * __shfl_up_sync(~0u, t / 2.0, 3);", function(t) return t % 32 < 3 and t or t - 3 end)
    computes("p.out[t] = __shfl_down_sync(~0u, (float)t, 3, 16);", function(t) return t % 16 > 12 and t or t + 3 end)
    computes("p.out[t] = __ballot_sync(~0u, t < 35);", function(t) return t < 32 and -1 or 7 end)
    computes("if (t % 32 < 4) p.out[t] = __all_sync(15, t != 2);", function(t) return t // 4 == 8 and 1 or 0 end)
  end)

  it("may not diverge at a barrier", function()
    refuses("divergent barrier", "kernel", "if (t < 63) __syncthreads();")
    refuses("divergent barrier", "kernel", "if (t < 32) __syncthreads(); else __syncthreads();")
  end)

  it("may not name lanes that do not come", function()
    refuses("names lanes that have exited", "kernel", "if (t != 5) __shfl_xor_sync(~0u, t, 1);")
    refuses("leaves out its own lane", "kernel", "__syncwarp(1);")
  end)
end)

describe("the double's memory", function()
  it("is closed to the host", function() refuses("the host touched device memory", "host_read") end)
  it("has ends", function() refuses("63 touched byte 256 of an allocation of 256", "kernel", "p.out[t + 1] = 0;") end)
  it("does not take in the host's", function() refuses("not its device's", "pageable") end)
  it("may not be freed under queued work", function() refuses("kernel probe.* touched freed memory", "early_free") end)

  it("wants vectors aligned", function()
    refuses("misaligned access of 16", "kernel", "struct four { int lanes[4]; } v = *(struct four *)(p.out + 1);")
  end)
end)

describe("the double's streams", function()
  it("do nothing until a wait", function() prints("7 0\n", "missing_wait") end)

  it("are ordered only by events", function()
    prints(GARBAGE, "unordered")
    prints(ZEROS, "ordered")
  end)

  it("hold up the legacy stream only if they are blocking", function()
    prints(GARBAGE, "legacy_after_non_blocking")
    prints(ZEROS, "legacy_after_blocking")
  end)

  it("record without running, and replay", function()
    prints(line_of(function(t) return 3 * 8 * t end), "replay", "atomicAdd(&p.out[t], t);")
    refuses("cuStreamSynchronize needs !stream%->capture", "wait_in_capture")
  end)
end)

describe("the double", function()
  it("wants a current context", function() refuses("needs a current context", "no_context") end)
  it("wants whole parameters", function() refuses("takes 8 bytes of parameters, not 4", "short_params") end)
  it("wants a module kept until its kernels run", function() refuses("unloaded before it ran", "early_unload") end)
  it("refuses an image with any byte damaged", function() prints("refused\n", "damage") end)

  it("reports leaks", function()
    refuses("when the context was released: 1 events", "leak")
    refuses("at exit: 1 context references", "leak_context")
  end)

  it("counts compilations, which the cache on disk spares", function()
    local script = 'print((-ty.tensor(2.5):to "gpu"):item(), double.counts().compilations, double.counts().launches)'
    files.in_folder(function(cache)
      assert.equal("-2.5\t1\t1\n", run_script("TYCHO_DOUBLE_CACHE=" .. cache, script))
      assert.equal("-2.5\t0\t1\n", run_script("TYCHO_DOUBLE_CACHE=" .. cache, script))
    end)
  end)

  it("has as many GPUs and as much memory as it is told", function()
    local script = 'print(select(2, pcall(ty.ones, { 1 << 20 }, { device = "gpu:2" })))'
    assert.matches("no CUDA-capable device", run_script("TYCHO_DOUBLE_GPUS=0", script), 1, true)
    assert.matches("on gpu:2", run_script("TYCHO_DOUBLE_GPUS=3", script), 1, true)
    assert.matches("out of memory", run_script("TYCHO_DOUBLE_GPUS=3 TYCHO_DOUBLE_MEMORY=1000000", script))
  end)

  it("can run only the ends of a grid, over memory that is mostly untouched", function()
    local script = [[
      local length = (1 << 31) + (1 << 20)
      local x = ty.full({ length }, 7, { dtype = "uint8", device = "gpu" })
      print(x[1]:item(), x[length // 4]:item(), x[(1 << 31) + 1]:item())]]
    assert.equal("7\t0\t7\n", run_script("TYCHO_DOUBLE_BLOCKS=2", script))
  end)
end)
