--- Fetches models from huggingface.co into the user's cache. A file there is always whole: it is downloaded under a
--- name of its own and then renamed, so processes that fetch at once need no lock.
local core = require "tycho_core"
local check = require "tycho.check"
local json = require "tycho.json"
local paths = require "tycho.paths"
local quoted = require "tycho.shell_word"

local exists = paths.exists

local hub = {}

-- Prints curl's exit status and the HTTP status. The token goes from the environment to curl through a pipe, and
-- printf is built into the shell, so it is on no command line. curl does not pass it on to another host.
-- A sanitized build preloads ASan, under which curl hangs.
local DOWNLOAD = [[
case $LD_PRELOAD in *libasan*) unset LD_PRELOAD ;; esac
mkdir -p -- "$cache" && draft=$(mktemp -- "$cache/.draft-XXXXXXXX") || exit
trap 'rm -f -- "$draft"' EXIT
trap 'exit 1' HUP INT TERM
http=$({ [ -z "$HF_TOKEN" ] || printf 'Authorization: Bearer %s\n' "$HF_TOKEN"; } |
  curl $progress --header @- --location --globoff --proto =http,https --connect-timeout 30 --speed-time 300 \
    --write-out '%{http_code}' --output "$draft" --url "$url")
status=$?
[ "$status $http" != "0 200" ] ||
  { sync -- "$draft" && mkdir -p -- "${target%/*}" && mv -f -- "$draft" "$target"; } || exit
echo "$status $http"
]]

local function escaped(path)
  return (path:gsub("[^A-Za-z0-9/._-]", function(byte) return ("%%%02X"):format(byte:byte()) end))
end

local function setting(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

--- Names that begin with a dot are kept for the cache's own use, which also rules out "..".
local function check_file_name(file)
  if type(file) ~= "string" or file:find "[%c\\]" or ("/" .. file .. "/"):find "/[./]" then
    check.fail("hub.folder: '%s' is not the name of a file inside a model", tostring(file))
  end
end

local function is_model_name(name)
  local part = "[A-Za-z0-9_][A-Za-z0-9._-]*"
  return (name:find("^" .. part .. "$") or name:find("^" .. part .. "/" .. part .. "$")) and not name:find "%-%-"
end

local function cache()
  local base = setting "XDG_CACHE_HOME" or setting "HOME" and setting "HOME" .. "/.cache"
  if not base then check.fail "hub.folder: there is no cache to fetch into: set HOME or XDG_CACHE_HOME" end
  return base .. "/tycho/models"
end

--- It exists once any file of the model has been fetched.
local function cache_of(model) return cache() .. "/" .. model:gsub("/", "--") end

local function explain(status, http)
  if not status then return "it could not be written to the cache" end
  if status == "127" then return "curl is not installed" end
  if status ~= "0" then return "curl failed with status " .. status end
  local is_denied = http == "401" or http == "403"
  return "HTTP " .. http .. (is_denied and "; there is no such folder or model, or it needs HF_TOKEN" or "")
end

--- Whether the model has the file. Any other failure is an error.
local function download(model, file)
  local endpoint = (setting "HF_ENDPOINT" or "https://huggingface.co"):gsub("/+$", "")
  local url = ("%s/%s/resolve/main/%s"):format(endpoint, model, escaped(file))
  local progress = core.is_terminal() and "--progress-bar" or "--silent --show-error"
  if core.is_terminal() then io.stderr:write(("Fetching %s of %s\n"):format(file, model)) end
  local target = cache_of(model) .. "/" .. file
  local variables = "url=%s cache=%s target=%s progress=%s\n"
  variables = variables:format(quoted(url), quoted(cache()), quoted(target), quoted(progress))
  local pipe = assert(io.popen(variables .. DOWNLOAD))
  local status, http = pipe:read("*a"):match "^(%d+) (%d*)"
  pipe:close()
  if status == "0" and (http == "200" or http == "404") then return http == "200" end
  check.fail("hub.folder: cannot fetch %s of %s: %s", file, model, explain(status, http))
end

local function fetch_file(model, file) return exists(cache_of(model) .. "/" .. file) or download(model, file) end

local function fetch_shards(model, index)
  local contents = json.load(cache_of(model) .. "/" .. index, "hub.folder")
  local shards = type(contents) == "table" and contents.weight_map ---@type any
  if type(shards) ~= "table" then check.fail("hub.folder: %s of %s has no weight_map", index, model) end
  for _, shard in pairs(shards) do
    check_file_name(shard)
    local file = index:match "^(.-)[^/]*$" .. shard
    if not fetch_file(model, file) then check.fail("hub.folder: %s lacks %s, which %s names", model, file, index) end
  end
  return true
end

--- Fetches a file. Weights may come in shards instead, which an index lists.
local function fetch(model, file)
  if not file:find "%.safetensors$" then return fetch_file(model, file) end
  local index = file .. ".index.json"
  if not exists(cache_of(model) .. "/" .. index) and fetch_file(model, file) then return true end
  return fetch_file(model, index) and fetch_shards(model, index)
end

--- An optional file that the model lacks leaves a mark in its folder, so that it is not asked for again.
local function mark_of(model, file) return cache_of(model) .. "/.absent-" .. escaped(file):gsub("/", "%%2F") end

local function fetch_optional(model, files)
  local absent = {}
  for _, file in ipairs(files) do
    if not exists(mark_of(model, file)) and not fetch(model, file) then absent[#absent + 1] = file end
  end
  for _, file in ipairs(absent) do
    local mark = io.open(mark_of(model, file), "wb")
    if mark then mark:close() end
  end
end

---@class tycho.hub.Files
---@field required string[]? "NAME.safetensors" also stands for NAME.safetensors.index.json with its shards
---@field optional string[]? fetched if the model has them

--- The folder of a model. An existing folder is given back as it is; anything else is a name on huggingface.co.
---@param model string
---@param files tycho.hub.Files
---@return string
function hub.folder(model, files)
  paths.check_access "hub.folder"
  if type(model) ~= "string" then check.fail("hub.folder: needs a folder or a model's name, not a %s", type(model)) end
  local lists = check.options("hub.folder", files, { required = {}, optional = {} })
  for _, list in pairs(lists) do
    for _, file in ipairs(list) do
      check_file_name(file)
    end
  end
  if paths.is_folder(model) then return model end
  if not is_model_name(model) then check.fail("hub.folder: '%s' is neither a folder nor a model's name", model) end
  for _, file in ipairs(lists.required) do
    if not fetch(model, file) then
      check.fail("hub.folder: '%s' is neither a folder nor a model that has %s (HTTP 404)", model, file)
    end
  end
  fetch_optional(model, lists.optional)
  if not paths.is_folder(cache_of(model)) then
    check.fail("hub.folder: '%s' is neither a folder nor a model that has any of the files", model)
  end
  return cache_of(model)
end

return hub
