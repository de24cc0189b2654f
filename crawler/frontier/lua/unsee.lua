#!lua flags=allow-oom
-- Make the hashes from ARGV[3] on count as new again.
local P = KEYS[1]
--include bloom

redis.call('SREM', P .. 'missing', unpack(ARGV, 3))
if #layers == 0 then return end
has_forgotten = true
redis.call('HSET', P .. 'counts', 'forgotten', 1)
for i = 3, #ARGV do
  local is_seen, next_hash = end_of_chain(ARGV[i])
  if is_seen then bloom_add(next_hash) end
end
bloom_save()
