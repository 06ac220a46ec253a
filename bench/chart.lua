-- Draws the ratios in the first table of docs/performance.md as an SVG, with bars that start from level with the peer.
local WIDTH, LABELS, TOP, ROW, BAR = 720, 120, 44, 30, 11
local LEAST, MOST = 0.5, 16
local COLOURS = { "#2166ac", "#e08214" }

local function place(ratio) return LABELS + (WIDTH - LABELS - 20) * math.log(ratio / LEAST) / math.log(MOST / LEAST) end

local function rows_of(page)
  local rows = {}
  for line in page:match("\n| Row | Work |.-\n|%-[^\n]*\n(.-Geometric mean[^\n]*)"):gmatch "[^\n]+" do
    local name, one, two, goal = line:gsub("%*", ""):match "^| (.-) |.-|.-| ([%d.]+).-|.-| ([%d.]+).-| ([%d.]+) |$"
    rows[#rows + 1] = { name = name, goal = tonumber(goal), tonumber(one), tonumber(two) }
  end
  return rows
end

return function(page)
  local rows, parts = rows_of(page), {}
  local bottom = TOP + ROW * #rows
  local function add(format, ...) parts[#parts + 1] = format:format(...) end
  local function box(x, y, width, height, colour)
    add('<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>', x, y, width, height, colour)
  end
  local function text(x, y, anchor, words)
    add('<text x="%.1f" y="%d" text-anchor="%s">%s</text>', x, y, anchor, words)
  end

  add('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13">', WIDTH,
    bottom + 44)
  box(0, 0, WIDTH, bottom + 44, "white")
  for i, key in ipairs { "1 thread", "2 threads", "goal" } do
    box(LABELS + 110 * (i - 1), 14, COLOURS[i] and BAR or 2, BAR, COLOURS[i] or "black")
    text(LABELS + 110 * (i - 1) + 16, 24, "start", key)
  end
  for power = math.log(LEAST, 2), math.log(MOST, 2) do
    box(place(2 ^ power), TOP - 6, 1, bottom - TOP + 6, power == 0 and "#555" or "#ddd")
    text(place(2 ^ power), bottom + 15, "middle", ("%g×"):format(2 ^ power))
  end
  text(place(math.sqrt(LEAST * MOST)), bottom + 35, "middle", "Tycho's speed over the fastest peer's")
  for i, row in ipairs(rows) do
    local y = TOP + ROW * (i - 1)
    text(LABELS - 8, y + BAR + 4, "end", row.name)
    for threads, ratio in ipairs(row) do
      box(place(math.min(ratio, 1)), y + BAR * (threads - 1), math.abs(place(ratio) - place(1)), BAR, COLOURS[threads])
    end
    box(place(row.goal) - 1, y - 2, 2, 2 * BAR + 4, "black")
  end
  add "</svg>\n"
  return table.concat(parts, "\n")
end
