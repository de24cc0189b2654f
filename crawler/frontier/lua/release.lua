-- Returns some of the entries that are parked under `label` to their queues. Gives how many, and
-- the host of one. Unless they `keep_patterns`, none is parked as a trap or a view again.
local function release(label, keep_patterns)
  local tickets, host = redis.call('LPOP', P .. 'parked:' .. label, 100) or {}, nil
  for _, ticket in ipairs(tickets) do
    local rank, name, entry = read_ticket(ticket)
    take_back(rank, name, entry, keep_patterns)
    if not is_pause(label) then count_open(seed_of(entry), 1) end
    host = name
  end

  local released, blocks = #tickets, redis.call('ZPOPMIN', shelf_key(LOOSE .. label), 100)
  for i = 1, #blocks, 2 do
    redis.call('ZADD', shelf_key(LOOSE), is_pause(label) and 0 or NOT_OPEN, blocks[i])
    redis.call('ZADD', P .. 'wanted', 'NX', now, LOOSE)
    released = released + string.match(blocks[i], '%d+$')
  end

  if released > 0 and redis.call('HINCRBY', P .. 'parked', label, -released) <= 0 then
    redis.call('HDEL', P .. 'parked', label)
    redis.call('HDEL', P .. 'patterns', label)
  end
  if not is_pause(label) then count('queued', released) end
  count('admitted', released)
  return released, host
end
