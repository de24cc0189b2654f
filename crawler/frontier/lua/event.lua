#!lua flags=allow-oom
-- Add the pairs from ARGV[2] on to the stream KEYS[1], which keeps about ARGV[1] entries.
-- Returns why that is refused, if it is. No crawl stands still for it.
local reply = redis.pcall('XADD', KEYS[1], 'MAXLEN', '~', ARGV[1], '*', unpack(ARGV, 2))
return type(reply) == 'table' and reply.err
