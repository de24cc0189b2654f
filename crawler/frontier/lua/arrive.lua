#!lua flags=allow-oom
-- Keep the passes of some seeds from ending for ARGV[1] ms, while a worker queues their URLs. Then
-- come the id and the tag of each. A tag waits for an event until its seed's pass is over.
--include clock

local MOST_TAG_BYTES = 20000
for i = 2, #ARGV, 2 do
  redis.call('ZADD', P .. 'arriving', now + ARGV[1], ARGV[i])
  local tags, line = redis.call('HGET', P .. 'tags', ARGV[i]) or '', ARGV[i + 1] .. '\n'
  local is_new = line ~= '\n' and not string.find('\n' .. tags, '\n' .. line, 1, true)
  if is_new and #tags < MOST_TAG_BYTES then redis.call('HSET', P .. 'tags', ARGV[i], tags .. line) end
end
