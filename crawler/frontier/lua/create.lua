#!lua flags=allow-oom
-- Create the crawl from the pairs in ARGV unless it exists. Returns what it then is.
if redis.call('HEXISTS', KEYS[1], 'format') == 0 then redis.call('HSET', KEYS[1], unpack(ARGV)) end
return redis.call('HGETALL', KEYS[1])
