#!lua flags=allow-oom
-- Return the next tickets of the block ARGV[2] on the shelf ARGV[1] to their queues, unless another
-- caller has. ARGV[3] is the size of a queue's head, and ARGV[4] the rank of the ticket after these.
-- Then come the rank, host and entry of each.
--include steady_clock
--include hosts
--include shelves

local shelf, block, head, next_rank = unpack(ARGV, 1, 4)
local old_score = tonumber(redis.call('ZSCORE', shelf_key(shelf), block))
if redis.call('ZREM', shelf_key(shelf), block) == 0 then return 0 end
local id, left = string.match(block, '^(%S+) (%d+)$')
local returned = (#ARGV - 4) / 3
if left - returned > 0 then
  local score = shelf == LOOSE and old_score or next_rank
  redis.call('ZADD', shelf_key(shelf), score, id .. ' ' .. left - returned)
else
  redis.call('HDEL', P .. 'block_bytes', id)
end

if shelf == LOOSE then
  for i = 5, #ARGV, 3 do
    take_back(unpack(ARGV, i, i + 2))
    if old_score == NOT_OPEN then count_open(seed_of(ARGV[i + 2]), 1) end
  end
  redis.call('ZADD', P .. 'wanted', now, LOOSE)
else
  for i = 5, #ARGV, 3 do push(shelf, ARGV[i], {ARGV[i + 2]}) end
  redis.call('ZREM', P .. 'wanted', shelf)
  note_shelf(shelf, -returned, head)
end
return returned
