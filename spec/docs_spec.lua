-- Runs the ```lua blocks of the manual. The blocks of a page run in order as one script, in an empty folder.
-- In a block that has "-->" comments, they are exactly what it prints, with a space for each tab.
-- A block after the line "<!-- fragment -->" is not run, and a page that starts with "<!-- download -->" is tagged so.
local lfs = require "lfs"
local dir = require "pl.dir"
local ty = require "tycho"

local FRAGMENT = "<!-- fragment -->"

local function blocks_of(text)
  local blocks, open, previous, number = {}, nil, nil, 0
  for line in text:gmatch "([^\n]*)\n?" do
    number = number + 1
    local bare = line:match "^%s*(.-)%s*$"
    if open and bare == "```" then
      open = nil
    elseif open then
      table.insert(open, line)
      open.shown[#open.shown + 1] = line:match "%-%-> ?(.*)"
    elseif bare == "```lua" then
      open = { line = number, shown = {} }
      if previous ~= FRAGMENT then table.insert(blocks, open) end
    end
    if bare ~= "" then previous = bare end
  end
  return blocks
end

-- One chunk, so that locals carry over, in which each line keeps its number on the page.
local function script_of(blocks, line_count)
  local lines = {}
  for number = 1, line_count do
    lines[number] = ""
  end
  for index, block in ipairs(blocks) do
    lines[block.line] = (";begin_block(%d);"):format(index)
    table.move(block, 1, #block, block.line + 1, lines)
  end
  return table.concat(lines, "\n")
end

local function run_in_empty_folder(script)
  local home, folder = lfs.currentdir(), os.tmpname()
  local settings, random_state = ty.configure(), ty.random_state():read()
  assert(os.remove(folder) and lfs.mkdir(folder) and lfs.chdir(folder))
  local ok, message = pcall(script)
  assert(lfs.chdir(home))
  dir.rmtree(folder)
  ty.configure(settings)
  ty.random_state():assign(random_state)
  if not ok then error(message, 0) end
end

local function check_page(name, text)
  local blocks, printed, current = blocks_of(text), {}, nil
  local environment = setmetatable({}, { __index = _G })
  function environment.begin_block(index)
    current = {}
    printed[index] = current
  end
  function environment.print(...)
    local words = table.pack(...)
    for i = 1, words.n do
      words[i] = tostring(words[i])
    end
    table.insert(current, table.concat(words, " "))
  end
  local _, newlines = text:gsub("\n", "")
  run_in_empty_folder(assert(load(script_of(blocks, newlines + 1), "@" .. name, "t", environment)))
  for index, block in ipairs(blocks) do
    local place = ("%s:%d"):format(name, block.line)
    local output = table.concat(assert(printed[index], place .. " was not reached"), "\n")
    output = output:gsub(name:gsub("%p", "%%%0") .. ":%d+:", "script.lua:1:") -- how the manual shows any position
    if #block.shown > 0 then assert.equal(table.concat(block.shown, "\n"), output, place) end
  end
end

describe("the manual", function()
  local pages = dir.getfiles("docs", "*.md")
  table.sort(pages)
  table.move(dir.getfiles(".", "*/README.md"), 1, 1, #pages + 1, pages)
  for _, name in ipairs(pages) do
    local text = assert(require("pl.utils").readfile(name))
    if #blocks_of(text) > 0 then
      local tag = text:find "^<!%-%- download %-%->" and " #download" or ""
      it("runs as shown in " .. name .. tag, function() check_page(name, text) end)
    end
  end

  it("is failed by an example that raises or prints something else, but not by a fragment", function()
    local function check(text)
      return function() check_page("page.md", text) end
    end
    assert.no_error(check "```lua\nlocal a = 1\n```\n```lua\nprint(a, 2) --> 1 2\n```\n")
    assert.no_error(check(FRAGMENT .. "\n```lua\nerror 'no'\n```\n"))
    assert.same({ false, "page.md:3: no" }, { pcall(check "text\n```lua\nerror 'no'\n```\n") })
    assert.has_error(check "```lua\nprint(1) --> 2\n```\n")
  end)
end)
