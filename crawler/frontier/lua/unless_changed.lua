#!lua flags=allow-oom
-- Delete fields of the hash KEYS[1]. ARGV has each with the value that it must still have.
for i = 1, #ARGV, 2 do
  if redis.call('HGET', KEYS[1], ARGV[i]) == ARGV[i + 1] then redis.call('HDEL', KEYS[1], ARGV[i]) end
end
