#!lua
-- Return some of the entries parked under the label ARGV[1] to their queues, never to be parked
-- as a trap again. Returns how many.
--include steady_clock
--include hosts
--include shelves

local label = ARGV[1]
redis.call('SREM', P .. 'spent', label)
local tickets = redis.call('LPOP', P .. 'parked:' .. label, 100) or {}
for _, ticket in ipairs(tickets) do
  local rank, name, entry = read_ticket(ticket)
  take_back(rank, name, entry)
  redis.call('HDEL', P .. 'barren:' .. name, label)
end

local released, blocks = #tickets, redis.call('ZPOPMIN', shelf_key(LOOSE .. label), 100)
for i = 1, #blocks, 2 do
  redis.call('ZADD', shelf_key(LOOSE), 0, blocks[i])
  redis.call('ZADD', P .. 'wanted', 'NX', now, LOOSE)
  released = released + string.match(blocks[i], '%d+$')
end

if released > 0 and redis.call('HINCRBY', P .. 'parked', label, -released) <= 0 then
  redis.call('HDEL', P .. 'parked', label)
  redis.call('HDEL', P .. 'patterns', label)
end
count('queued', released)
count('admitted', released)
return released
