#!lua
-- Count the request ARGV[1] against a budget of ARGV[2], once however often it is retried.
-- Returns 1 if it may be fetched.
if redis.call('SCARD', KEYS[1]) < tonumber(ARGV[2]) then redis.call('SADD', KEYS[1], ARGV[1]) end
return redis.call('SISMEMBER', KEYS[1], ARGV[1])
