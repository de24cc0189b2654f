#!lua flags=allow-oom
-- Create the crawl from the pairs in ARGV unless it exists. Returns what it then is.
if redis.call('HEXISTS', KEYS[1], 'format') == 0 then redis.call('HSET', KEYS[1], unpack(ARGV)) end
-- Format 2 only adds keys, and works where they are missing. The new number keeps workers out
-- that would not maintain them.
if redis.call('HGET', KEYS[1], 'format') == '1' then redis.call('HSET', KEYS[1], 'format', 2) end
return redis.call('HGETALL', KEYS[1])
