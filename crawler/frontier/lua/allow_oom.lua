#!lua flags=allow-oom
-- Run the command ARGV[1] on KEYS[1], even though Redis is full.
return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))
