#!lua flags=allow-oom
-- Park the dropped ones among the next ARGV[3] entries of the host ARGV[1] that have the rank
-- ARGV[2]. The others go to the end of their list, so a whole round keeps their order.
--include steady_clock
--include hosts
--include holds

local name, rank = ARGV[1], ARGV[2]
local queue, kept, dropped = P .. 'queue:' .. rank .. ':' .. name, {}, 0
for _, entry in ipairs(redis.call('LPOP', queue, ARGV[3]) or {}) do
  local label = hold_on(name, entry)
  if label and not is_pause(label) then
    park(label, make_ticket(rank, name, entry))
    dropped = dropped + 1
  else
    kept[#kept + 1] = entry
  end
end
if kept[1] then redis.call('RPUSH', queue, unpack(kept)) end
if dropped == 0 then return end

if redis.call('EXISTS', queue) == 0 then redis.call('ZREM', P .. 'ranks:' .. name, rank) end
if redis.call('ZINCRBY', P .. 'sizes', -dropped, name) == '0' then
  redis.call('ZREM', P .. 'sizes', name)
end
save_host(load_host(name))
count('queued', -dropped)
