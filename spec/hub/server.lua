-- A stand-in for huggingface.co on a port of this machine, which it prints. It appends each request's path and
-- authorization to the file arg[1], and ends at a request for /quit.
local socket = require "socket"

local FILES = {
  ["org/small/config.json"] = "{}",
  ["org/small/model.safetensors"] = "weights",
  ["org/small/1_Pooling/config.json"] = "pooling",
  ["org/small/it%27s%20%24%28x%29%20%5B1%5D%3F"] = "odd",
  ["org/sharded/model.safetensors.index.json"] = '{"weight_map": {"a": "1.bin", "b": "2.bin", "c": "1.bin"}}',
  ["org/sharded/1.bin"] = "one",
  ["org/sharded/2.bin"] = "two",
  ["org/holed/model.safetensors.index.json"] = '{"weight_map": {"a": "1.bin"}}',
  ["org/escaping/model.safetensors.index.json"] = '{"weight_map": {"a": "../1.bin"}}',
}

local function head(status, length, more)
  return ("HTTP/1.1 %d X\r\nContent-Length: %d\r\nConnection: close\r\n%s\r\n"):format(status, length, more or "")
end

local function answer(file, authorization)
  if file:find "^org/private/" then return authorization == "Bearer s3cret" and head(200, 2) .. "ok" or head(401, 0) end
  if file:find "^org/moved/" then return head(302, 0, "Location: /org/small/resolve/main/model.safetensors\r\n") end
  if file:find "/cut$" then return head(200, 100) .. "short" end
  if file:find "/broken$" then return head(500, 4) .. "oops" end
  return FILES[file] and head(200, #FILES[file]) .. FILES[file] or head(404, 4) .. "none"
end

local server = assert(socket.bind("127.0.0.1", 0))
server:settimeout(120)
print((select(2, server:getsockname())))
io.stdout:flush()

local waiting -- the first of two clients that are made to overlap
for client in server.accept, server do
  local path, authorization = client:receive():match "^GET /(%S*)", ""
  for line in function() return client:receive() end do
    if line == "" then break end
    authorization = line:match "^Authorization: (.*)" or authorization
  end
  if path == "quit" then break end
  assert(io.open(arg[1], "a")):write(path, " ", authorization, "\n"):close()
  if not path:find "^org/shared/" then
    client:send(answer(path:gsub("/resolve/main", ""), authorization))
    client:close()
  elseif not waiting then
    waiting = client
    client:send(head(200, 10) .. "first")
  else
    client:send(head(200, 10) .. "first half")
    client:close()
    waiting:send " half"
    waiting:close()
  end
end
