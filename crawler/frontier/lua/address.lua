#!lua flags=allow-oom
-- Let the holder ARGV[2] use one of the ARGV[3] slots of the address ARGV[1], for ARGV[4] ms more.
-- Returns 0 if others have them all.
--include steady_clock

local key, holder, most, ms = P .. 'address:' .. ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
if redis.call('ZCARD', key) >= most and not redis.call('ZSCORE', key, holder) then return 0 end
redis.call('ZADD', key, now + ms, holder)
redis.call('PEXPIRE', key, ms)
return 1
