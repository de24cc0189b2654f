#!lua flags=allow-oom
-- Add to the counts of refused links, for the crawl and for the seed ARGV[1]. Then come pairs of a
-- reason and a number. Without any, the seed's counts are taken back, since it will count again.
local P, seed = KEYS[1], ARGV[1]
-- Of more seeds, only the sum is kept.
local MOST_SEEDS = 10000

local kept = redis.call('HGET', P .. 'refused_by', seed)
local counts = cjson.decode(kept or '{}')
if #ARGV == 1 then
  for reason, links in pairs(counts) do
    if redis.call('HINCRBY', P .. 'refused', reason, -links) <= 0 then
      redis.call('HDEL', P .. 'refused', reason)
    end
  end
  return redis.call('HDEL', P .. 'refused_by', seed)
end

for i = 2, #ARGV, 2 do
  redis.call('HINCRBY', P .. 'refused', ARGV[i], ARGV[i + 1])
  counts[ARGV[i]] = (counts[ARGV[i]] or 0) + ARGV[i + 1]
end
if kept or redis.call('HLEN', P .. 'refused_by') < MOST_SEEDS then
  redis.call('HSET', P .. 'refused_by', seed, cjson.encode(counts))
end
