#!lua
-- Add the seeds from ARGV[2] on to the list KEYS[1]. The hash ARGV[1] takes their options.
--include options

local seeds = {}
for i = 2, #ARGV do seeds[i - 1] = share_options(ARGV[1], ARGV[i]) end
redis.call('RPUSH', KEYS[1], unpack(seeds))
