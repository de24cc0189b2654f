#!lua flags=allow-oom
-- Return some of the entries parked under the label ARGV[1] to their queues. If that is a pattern's,
-- it is judged afresh, and these entries are not judged at all. Returns how many.
--include steady_clock
--include hosts
--include shelves
--include release

local label = ARGV[1]
local is_pattern = redis.call('HEXISTS', P .. 'patterns', label) == 1
redis.call('SREM', P .. 'spent', label)
local released, host = release(label, not is_pattern)
if host and is_pattern then redis.call('HDEL', P .. 'barren:' .. host, label) end
return released
