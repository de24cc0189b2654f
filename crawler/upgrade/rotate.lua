#!lua flags=allow-oom
-- Take as many items from the head of the list KEYS[1] as ARGV has, and add those to its end.
redis.call('RPUSH', KEYS[1], unpack(ARGV))
redis.call('LTRIM', KEYS[1], #ARGV, -1)
