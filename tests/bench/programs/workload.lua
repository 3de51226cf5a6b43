-- A mix of what scripts do: objects, closures, strings, patterns, sorting and garbage.
local rounds = math.ceil(... * 100)
local seed = 42
local function random(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return (seed >> 8) % limit + 1
end

local Vector = {}
Vector.__index = Vector
function Vector.new(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return Vector.new(a.x + b.x, a.y + b.y) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

local function simulate()
  local position, distance = Vector.new(0, 0), 0
  for _ = 1, 3000 do
    position = position + Vector.new(random(7) - 4, random(7) - 4)
    distance = distance + position:length()
  end
  return math.floor(distance)
end

local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end
local function size(node)
  return node[1] and 1 + size(node[1]) + size(node[2]) or 1
end

local function count_words()
  local words = {}
  for i = 1, 2000 do words[i] = string.format("%s%d", string.char(96 + random(26)):rep(3), random(40)) end
  local text, counts, distinct = table.concat(words, " "), {}, {}
  for word in text:gmatch("%w+") do counts[word] = (counts[word] or 0) + 1 end
  for word in pairs(counts) do distinct[#distinct + 1] = word end
  return #distinct + #text:gsub("(%a+)(%d+)", function(name, n) return n .. name:upper() end)
end

local function rank()
  local rows = {}
  for i = 1, 1000 do table.insert(rows, { id = i, score = random(100000) }) end
  table.sort(rows, function(a, b) return a.score < b.score end)
  return rows[1].score
end

local function fibonacci(n)
  return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2)
end

local checksum = 0
for _ = 1, rounds do
  checksum = checksum + simulate() + size(tree(11)) + count_words() + rank() + fibonacci(20)
end
print(checksum)
