#!lua flags=allow-oom
-- Give the block ARGV[1] the compressed bytes ARGV[2], unless it has left `block_bytes`.
-- Without bytes, it leaves: the store has committed it.
local key, id = KEYS[1] .. 'block_bytes', ARGV[1]
if not ARGV[2] then return redis.call('HDEL', key, id) end
if redis.call('HEXISTS', key, id) == 1 then redis.call('HSET', key, id, ARGV[2]) end
