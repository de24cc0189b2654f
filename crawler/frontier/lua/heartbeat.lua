#!lua flags=allow-oom
-- Note that the worker ARGV[1] lives for ARGV[2] ms more, with the JSON state ARGV[3]; without a
-- worker, only look. Returns the crawl's meta and the living workers' states.
--include clock

if ARGV[1] then redis.call('HSET', P .. 'workers', ARGV[1], now + ARGV[2] .. ' ' .. ARGV[3]) end
local workers, living = redis.call('HGETALL', P .. 'workers'), {}
for i = 1, #workers, 2 do
  local until_ms, state = string.match(workers[i + 1], '^(%d+) (.*)$')
  -- One that is far ahead was written before the clock stepped back.
  if tonumber(until_ms) > now and tonumber(until_ms) < now + 60000 then
    living[#living + 1] = state
  else
    redis.call('HDEL', P .. 'workers', workers[i])
  end
end
return {redis.call('HGETALL', P .. 'meta'), living}
