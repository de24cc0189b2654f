#!lua flags=no-writes
-- The JSON of the seed with each id in ARGV.
--include options

local seeds = redis.call('HMGET', KEYS[1] .. 'seeds', unpack(ARGV))
for i, kept in ipairs(seeds) do seeds[i] = with_options(KEYS[1] .. 'options', kept) end
return seeds
