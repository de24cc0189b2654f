#!lua
-- Return some of the entries parked under the label ARGV[1] to their queues, never to be parked
-- as a trap again. Returns how many.
--include clock
--include hosts

local label = ARGV[1]
redis.call('SREM', P .. 'spent', label)
local tickets = redis.call('LPOP', P .. 'parked:' .. label, 100) or {}
for _, ticket in ipairs(tickets) do
  local rank, name, entry = read_ticket(ticket)
  add_work(name, entry)
  if push(name, rank, (string.gsub(entry, '^(%S+ %S*) %S* %S*', '%1  ', 1))) then
    save_host(load_host(name))
  end
  redis.call('HDEL', P .. 'barren:' .. name, label)
end
if #tickets > 0 and redis.call('HINCRBY', P .. 'parked', label, -#tickets) <= 0 then
  redis.call('HDEL', P .. 'parked', label)
  redis.call('HDEL', P .. 'patterns', label)
end
count('queued', #tickets)
count('admitted', #tickets)
return #tickets
