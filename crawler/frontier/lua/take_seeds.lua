#!lua flags=allow-oom
-- Move up to ARGV[2] seeds under a lease of ARGV[3] ms in the set ARGV[1]: first those whose lease
-- has expired, then new ones, in scrapy-redis's order. Returns them.
--include clock

local waiting, taken, most = KEYS[1], ARGV[1], tonumber(ARGV[2])
local seeds = redis.call('ZRANGE', taken, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)
local kind, room = redis.call('TYPE', waiting).ok, most - #seeds
if room > 0 and kind ~= 'none' then
  local popped = redis.call(({set = 'SPOP', zset = 'ZPOPMAX'})[kind] or 'LPOP', waiting, room)
  for i = 1, #popped, kind == 'zset' and 2 or 1 do seeds[#seeds + 1] = popped[i] end
end
for _, seed in ipairs(seeds) do redis.call('ZADD', taken, now + ARGV[3], seed) end
return seeds
