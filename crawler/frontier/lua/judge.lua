#!lua
-- Score a page's URL pattern by whether the page added anything to its host.
-- ARGV: host, pattern id, pattern text, the page's 4-byte marks, how many of them must be new.
local P = KEYS[1]
--include barren

local REMEMBERED_BYTES, REMEMBERED_SECONDS = 8192, 900
local name, pattern, text, marks, needed = unpack(ARGV)
local novel, barren = P .. 'novel:' .. name, P .. 'barren:' .. name

local known, added = marks ~= '' and redis.call('GET', novel) or '', {}
for i = 1, #marks, 4 do
  local mark = string.sub(marks, i, i + 3)
  if not string.find(known, mark, 1, true) then added[#added + 1] = mark end
end
if #added > 0 then
  local latest = string.sub(known .. table.concat(added), -REMEMBERED_BYTES)
  redis.call('SET', novel, latest, 'EX', REMEMBERED_SECONDS)
end

local change = #added >= tonumber(needed) and -FRUITFUL_CREDIT or 1
local score = tonumber(redis.call('HGET', barren, pattern) or 0) + change
if score <= 0 then
  redis.call('HDEL', barren, pattern)
else
  redis.call('HSET', barren, pattern, math.min(score, 2 * TRAP_SCORE))
  if score >= TRAP_SCORE then redis.call('HSET', P .. 'patterns', pattern, text) end
end
