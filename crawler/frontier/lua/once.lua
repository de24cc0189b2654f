#!lua flags=allow-oom
-- Read a value that one worker finds out for all. If nobody has, the caller ARGV[1] gets ARGV[2] ms
-- to do so. A value that expires before the time ARGV[3] is too old.
-- Returns {'known', value, ms left}, {'mine'} or {'busy'}.
--include clock
local value, left = redis.call('GET', KEYS[1]), redis.call('PTTL', KEYS[1])
if value and now + left >= tonumber(ARGV[3]) then return {'known', value, left} end
local turn = KEYS[1] .. ':turn'
if (redis.call('GET', turn) or ARGV[1]) ~= ARGV[1] then return {'busy'} end
redis.call('SET', turn, ARGV[1], 'PX', ARGV[2])
return {'mine'}
