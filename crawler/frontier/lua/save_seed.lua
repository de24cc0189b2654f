#!lua
-- Keep the seed ARGV[2] under the id ARGV[1]. Returns 1 if that changed an earlier seed's options.
local P, id, seed = KEYS[1], ARGV[1], ARGV[2]
local before = redis.call('HGET', P .. 'seeds', id)
redis.call('HSET', P .. 'seeds', id, seed)
if not before or before == seed then return 0 end
redis.call('HINCRBY', P .. 'meta', 'revision', 1)
redis.call('DEL', P .. 'login:' .. id)
return 1
