#!lua flags=allow-oom
-- Keep copies of seeds, unless the crawl is no longer ARGV[1], or has passed the revision ARGV[2].
-- Then come four values for each: its id, its JSON, the key of its login, and how much of its
-- max_pages it has used. New options end that login, and have workers drop their caches.
--include options
local P = KEYS[1]
local crawl, revision = unpack(redis.call('HMGET', P .. 'meta', 'id', 'revision'))
if crawl ~= ARGV[1] or tonumber(revision or 0) > tonumber(ARGV[2]) then return 0 end
for i = 3, #ARGV, 4 do
  local id, seed, login_key, spent = unpack(ARGV, i, i + 3)
  local before = with_options(P .. 'options', redis.call('HGET', P .. 'seeds', id))
  redis.call('HSET', P .. 'seeds', id, share_options(P .. 'options', seed))
  if not before and spent ~= '0' then redis.call('HSET', P .. 'spent_pages', id, spent) end
  if before and before ~= seed then
    redis.call('HINCRBY', P .. 'meta', 'caches', 1)
    redis.call('DEL', login_key)
  end
end
return 1
