#!lua flags=allow-oom
-- Delete the copy of the seed ARGV[3] with its secrets and its budget, and its options if it was
-- their last user. ARGV[1] and ARGV[2] guard that as they do in copy_seeds.lua.
--include options
local P, id = KEYS[1], ARGV[3]
local crawl, revision = unpack(redis.call('HMGET', P .. 'meta', 'id', 'revision'))
if crawl ~= ARGV[1] or tonumber(revision or 0) > tonumber(ARGV[2]) then return end
local kept = redis.call('HGET', P .. 'seeds', id) or ''
for _, hash in ipairs({'seeds', 'secrets', 'spent_pages'}) do redis.call('HDEL', P .. hash, id) end
redis.call('UNLINK', P .. 'budget:' .. id)
redis.call('HINCRBY', P .. 'meta', 'caches', 1)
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
