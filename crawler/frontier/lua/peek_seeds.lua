#!lua flags=no-writes
-- The last ARGV[1] seeds that wait in KEYS[1]. ARGV[2] holds shared options.
--include options

local kind = redis.call('TYPE', KEYS[1]).ok
local seeds = kind == 'set' and redis.call('SRANDMEMBER', KEYS[1], ARGV[1])
  or redis.call(kind == 'zset' and 'ZRANGE' or 'LRANGE', KEYS[1], -ARGV[1], -1)
for i = 1, #seeds do seeds[i] = with_options(ARGV[2], seeds[i]) end
return seeds
