-- In a partition, `now` never goes back. If Redis's clock does, `skew` makes up for it, or every
-- pause and lease would last that much longer.
--include clock

local real_now, kept = now, redis.call('HMGET', P .. 'counts', 'clock', 'skew')
local latest, skew = tonumber(kept[1] or 0), tonumber(kept[2] or 0)
now = now + skew
if now < latest then
  now, skew = latest, skew + latest - now
  redis.call('HSET', P .. 'counts', 'skew', skew)
elseif now > latest + 1000 then
  redis.call('HSET', P .. 'counts', 'clock', now)
end
