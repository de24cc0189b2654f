#!lua
-- Keep the seed ARGV[2] under the id ARGV[1]. If that changes an earlier seed's options, forgets the
-- login at the key ARGV[3], and returns the earlier seed. It goes on returning that until a worker
-- has acted on the change, so a crash cannot hide it.
--include options

local P, id, seed = KEYS[1], ARGV[1], ARGV[2]
local before = with_options(P .. 'options', redis.call('HGET', P .. 'seeds', id))
redis.call('HSET', P .. 'seeds', id, share_options(P .. 'options', seed))
if before and before ~= seed then
  redis.call('SREM', P .. 'changed', before)
  redis.call('SADD', P .. 'changed', seed)
  redis.call('HSETNX', P .. 'replaced', id, before)
  redis.call('HINCRBY', P .. 'meta', 'revision', 1)
  redis.call('DEL', ARGV[3])
end
if redis.call('SISMEMBER', P .. 'changed', seed) == 0 then return false end
return redis.call('HGET', P .. 'replaced', id) or seed
