#!lua flags=allow-oom
-- With 'begin', note that a login has just succeeded. With 'end', forget a login that is older
-- than the time ARGV[2], at which a request was claimed that the site then turned away.
--include clock

if ARGV[1] == 'begin' then
  redis.call('SET', KEYS[1], now)
elseif (tonumber(redis.call('GET', KEYS[1])) or math.huge) < tonumber(ARGV[2]) then
  redis.call('DEL', KEYS[1])
end
