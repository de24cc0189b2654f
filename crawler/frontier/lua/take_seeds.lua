#!lua flags=allow-oom
-- Move up to ARGV[2] seeds under a lease of ARGV[3] ms in the set ARGV[1]: first those whose lease
-- has expired, then new ones, in scrapy-redis's order. ARGV[4] holds shared options. Returns them.
--include clock
--include options

local waiting, taken, most = KEYS[1], ARGV[1], tonumber(ARGV[2])
local seeds = redis.call('ZRANGE', taken, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)
if #seeds == 0 then
  -- These were taken before the clock stepped back.
  local too_far = now + ARGV[3] + 60000
  seeds = redis.call('ZRANGE', taken, too_far, '+inf', 'BYSCORE', 'LIMIT', 0, most)
end
local kind, room = redis.call('TYPE', waiting).ok, most - #seeds
if room > 0 and kind ~= 'none' then
  local popped = redis.call(({set = 'SPOP', zset = 'ZPOPMAX'})[kind] or 'LPOP', waiting, room)
  for i = 1, #popped, kind == 'zset' and 2 or 1 do
    seeds[#seeds + 1] = with_options(ARGV[4], popped[i])
  end
  if redis.call('EXISTS', waiting) == 0 then redis.call('DEL', ARGV[4]) end
end
for _, seed in ipairs(seeds) do redis.call('ZADD', taken, now + ARGV[3], seed) end
return seeds
