#!lua flags=allow-oom
-- Delete the seed ARGV[1] with its budget and its passes, and its options if it was their last user.
--include options

local P, id = KEYS[1], ARGV[1]
local kept = redis.call('HGET', P .. 'seeds', id) or ''
redis.call('SREM', P .. 'changed', with_options(P .. 'options', kept))
for _, hash in ipairs({'seeds', 'replaced', 'tags', 'revisiting', 'spent_pages'}) do
  redis.call('HDEL', P .. hash, id)
end
redis.call('ZREM', P .. 'due', id)
redis.call('ZREM', P .. 'arriving', id)
redis.call('UNLINK', P .. 'budget:' .. id)
redis.call('HINCRBY', P .. 'meta', 'revision', 1)

if string.sub(kept, 1, 1) ~= MARK then return end
local start, cursor = string.sub(kept, 1, NAME_LENGTH + 1), '0'
repeat
  local found
  cursor, found = unpack(redis.call('HSCAN', P .. 'seeds', cursor, 'COUNT', 100))
  for i = 2, #found, 2 do
    if string.sub(found[i], 1, #start) == start then return end
  end
until cursor == '0'
redis.call('HDEL', P .. 'options', string.sub(start, 2))
