-- A limit on the size of files stops a save part-way. It kills the process, unless that ignores the signal, and then
-- the write fails as on a full disk.
local files = require "spec.support.files"
local shell = require "spec.support.shell"
local tiny = require "spec.models.tiny"

local SAVER = [[
  local ty = require "tycho"
  local x, savers = ty.rand { 100, 100 }, {}
  function savers.npy(path) ty.save(path, x) end
  function savers.npz(path) ty.save(path, { x = x }, { compress = path:find "deflated" ~= nil }) end
  function savers.safetensors(path) ty.save(path, { x = x }) end
  function savers.png(path) require("tycho.image").save(path, x) end
  function savers.onnx(path)
    local g = ty.graph()
    g:build(function() return ty.variable(x):read() end)
    g:save(path)
  end
  savers.csv = savers.npy
  local source, path = ...
  local function save_model() require("tycho.models").load(source):save(path:match "^(.*)/") end
  print(select(2, pcall(source ~= "-" and save_model or savers[path:match "%a+$"], path)))
]]

local SIGXFSZ, KILLED = 25, 128

local function interrupt(folder, name, source)
  local script, path = files.write(folder .. "/saver.lua", SAVER), folder .. "/saved/" .. name
  shell.output("mkdir " .. folder .. "/saved")
  if source then files.write(folder .. "/saved/config.json", "{}") end
  files.write(path, "old")
  local before = shell.output("ls -A " .. folder .. "/saved")
  local command = ("ulimit -c 0; ulimit -f 4; scripts/lua %s %s %s; exit $?"):format(script, source or "-", path)
  assert.equal(KILLED + SIGXFSZ, (select(2, shell.run(command))))
  assert.matches(name .. ": File too large", shell.output("trap '' XFSZ; " .. command), 1, true)
  assert.equal("old", files.read(path))
  assert.equal(before, shell.output("ls -A " .. folder .. "/saved"))
end

describe("a save that is killed or runs out of room keeps the old file and leaves no other:", function()
  for _, name in ipairs { "a.safetensors", "a.npy", "a.npz", "deflated.npz", "a.csv", "a.onnx", "a.png" } do
    it(name, function()
      files.in_folder(function(folder) interrupt(folder, name) end)
    end)
  end

  for name, padding in pairs { ["model.safetensors"] = 0, ["config.json"] = 10000 } do
    it("a model's " .. name, function()
      files.in_folder(function(folder)
        tiny.gpt2():write(folder)
        files.write(folder .. "/config.json", files.read(folder .. "/config.json") .. (" "):rep(padding))
        interrupt(folder, name, folder)
      end)
    end)
  end
end)
