#!lua flags=no-writes
-- A partition's queued, leased, admitted and done entries, its quiet seeds, and the last task that
-- it has heard of, read at one moment. That is -1 unless it has been built from a store.
local counts = redis.call('HMGET', KEYS[1] .. 'counts', 'queued', 'admitted', 'done', 'tasks')
return {
  tonumber(counts[1] or 0), redis.call('ZCARD', KEYS[1] .. 'leases'),
  tonumber(counts[2] or 0), tonumber(counts[3] or 0), redis.call('HLEN', KEYS[1] .. 'quiet'),
  tonumber(counts[4] or -1),
}
