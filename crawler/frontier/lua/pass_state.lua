#!lua flags=no-writes
-- For each seed in ARGV: 1 if more work is on its way, its waiting tags, and when its revisit began.
--include clock

local states = {}
for i, id in ipairs(ARGV) do
  local is_asked = tonumber(redis.call('ZSCORE', P .. 'due', id) or 1) <= 0
  local is_arriving = tonumber(redis.call('ZSCORE', P .. 'arriving', id) or 0) > now
  states[i] = {
    (is_asked or is_arriving) and 1 or 0,
    redis.call('HGET', P .. 'tags', id) or '',
    redis.call('HGET', P .. 'revisiting', id),
  }
end
return states
