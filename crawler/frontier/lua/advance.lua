#!lua flags=allow-oom
-- Raise the counter ARGV[3] in the hash KEYS[1] to ARGV[4], and set the further pairs with it. An
-- empty value deletes its field. Nothing changes if the counter is that high already, or unless
-- the field ARGV[1] still names the crawl ARGV[2].
local id, counter = unpack(redis.call('HMGET', KEYS[1], ARGV[1], ARGV[3]))
if id ~= ARGV[2] or tonumber(counter or -1) >= tonumber(ARGV[4]) then return 0 end
for i = 3, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', KEYS[1], ARGV[i])
  else
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
  end
end
return 1
