#!lua
-- Keep the seed ARGV[2] under the id ARGV[1]. If that changes an earlier seed's options, returns
-- the earlier seed. Until a caller has acted on the change, it then returns the seed itself, so a
-- crash cannot hide it.
--include options

local P, id, seed = KEYS[1], ARGV[1], ARGV[2]
local before = with_options(P .. 'options', redis.call('HGET', P .. 'seeds', id))
redis.call('HSET', P .. 'seeds', id, share_options(P .. 'options', seed))
if before and before ~= seed then
  local is_second_change = redis.call('SREM', P .. 'changed', before) == 1
  redis.call('SADD', P .. 'changed', seed)
  redis.call('HINCRBY', P .. 'meta', 'revision', 1)
  redis.call('DEL', P .. 'login:' .. id)
  if not is_second_change then return before end
end
return redis.call('SISMEMBER', P .. 'changed', seed) == 1 and seed
