#!lua flags=allow-oom
-- Replace the member ARGV[1] of the sorted set KEYS[1] with ARGV[2], at the score ARGV[3].
if redis.call('ZREM', KEYS[1], ARGV[1]) == 1 then redis.call('ZADD', KEYS[1], ARGV[3], ARGV[2]) end
