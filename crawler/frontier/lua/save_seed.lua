#!lua
-- Keep the seed ARGV[2] under the id ARGV[1]. Returns 1 if it changes an earlier seed's options.
-- It goes on returning 1 until the caller has acted on the change, so a crash cannot hide it.
--include options

local P, id, seed = KEYS[1], ARGV[1], ARGV[2]
local before = with_options(P .. 'options', redis.call('HGET', P .. 'seeds', id))
redis.call('HSET', P .. 'seeds', id, share_options(P .. 'options', seed))
if before and before ~= seed then
  redis.call('SADD', P .. 'changed', seed)
  redis.call('HINCRBY', P .. 'meta', 'revision', 1)
  redis.call('DEL', P .. 'login:' .. id)
end
return redis.call('SISMEMBER', P .. 'changed', seed)
