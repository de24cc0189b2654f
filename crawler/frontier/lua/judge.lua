#!lua
-- Score a page's URL pattern and its family by whether the page added anything to its host.
-- ARGV: host, the page's 4-byte fingerprints, how many of them must be new, and each pattern's id and text.
local P = KEYS[1]
--include barren

local REMEMBERED_BYTES, REMEMBERED_SECONDS = 8192, 900
local name, fingerprints, needed = unpack(ARGV)
local barren = P .. 'barren:' .. name

local added, known = new_fingerprints(name, fingerprints)
if #added > 0 then
  local latest = string.sub(known .. table.concat(added), -REMEMBERED_BYTES)
  redis.call('SET', P .. 'novel:' .. name, latest, 'EX', REMEMBERED_SECONDS)
end

local change = #added >= tonumber(needed) and -FRUITFUL_CREDIT or 1
if change < 0 and redis.call('EXISTS', barren) == 0 then return end
for i = 4, #ARGV, 2 do
  local score = tonumber(redis.call('HGET', barren, ARGV[i]) or 0) + change
  if score <= 0 then
    redis.call('HDEL', barren, ARGV[i])
  else
    redis.call('HSET', barren, ARGV[i], math.min(score, HOPELESS_SCORE + TRAP_SCORE))
    if score >= TRAP_SCORE then redis.call('HSET', P .. 'patterns', ARGV[i], ARGV[i + 1]) end
  end
end
