#!lua flags=no-writes
-- How many seeds wait in KEYS[1], or are under a lease in ARGV[1].
local length = ({set = 'SCARD', zset = 'ZCARD'})[redis.call('TYPE', KEYS[1]).ok] or 'LLEN'
return redis.call(length, KEYS[1]) + redis.call('ZCARD', ARGV[1])
