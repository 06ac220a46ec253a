local ty = require "tycho"
local devices, nn, optim = require "tycho.devices", require "tycho.nn", require "tycho.optim"
local expect = require "spec.support.expect"
local files = require "spec.support.files"

describe("a model on a custom device", function()
  local x, y = ty.linspace(-1, 1, 12):reshape { 4, 3 }, ty.linspace(0, 1, 4):reshape { 4, 1 }

  local function start(device)
    local model = nn.Sequential { nn.Linear(3, 4), nn.LayerNorm(4), nn.Linear(4, 1) }:to(device)
    local adam = optim.Adam(model, { lr = 0.05, clip_norm = 1, schedule = optim.cosine_decay(10) })
    return model, adam, function() return adam:minimize(function() return nn.mse(model(x), y) end):item() end
  end

  for _, kind in ipairs { "checked", "parallel" } do
    it("resumes from the CPU's checkpoint on " .. kind .. ", and saves one that the CPU resumes", function()
      local device <close> = devices[kind]()
      local function hand_over(from, to)
        files.in_folder(function(folder)
          ty.save(folder .. "/state.safetensors", from:state())
          to:load_state(ty.load(folder .. "/state.safetensors"))
        end)
      end
      local model, adam, step = start "cpu"
      local moved, moved_adam, moved_step = start(device)
      step()
      hand_over(model, moved)
      hand_over(adam, moved_adam)
      assert.equal(device.name, moved[1].weight.device)
      assert.near(step(), moved_step(), 1e-6)

      local back, back_adam, back_step = start "cpu"
      hand_over(moved, back)
      hand_over(moved_adam, back_adam)
      for _ = 1, 2 do assert.near(step(), back_step(), 1e-6) end
    end)
  end

  it("prints without values if the device refuses them", function()
    local sealed <close> = ty.register_device("unprintable:0", { copy_from = function() error "sealed" end })
    local model = nn.Linear(3, 2):to(sealed)
    assert.equal("(variable float32 [2, 3] on unprintable:0)", tostring(model.weight))
    expect.error("sealed", ty.totable, model.weight)
  end)
end)
