#!lua flags=allow-oom
-- Give a partition from before format 3 its open seeds, once. ARGV[1] is JSON of their counts.
local P = KEYS[1]
if redis.call('HSETNX', P .. 'counts', 'has_open', 1) == 0 then return end
for seed, entries in pairs(cjson.decode(ARGV[1])) do redis.call('HSET', P .. 'open', seed, entries) end
for _, block in ipairs(redis.call('ZRANGE', P .. 'shelf:*', '0', '-1')) do
  redis.call('ZADD', P .. 'shelf:*', -1, block)
end
