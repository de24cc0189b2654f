#!lua flags=no-writes
-- A partition's queued, leased, admitted, done and quiet seeds, read at one moment.
local counts = redis.call('HMGET', KEYS[1] .. 'counts', 'queued', 'admitted', 'done')
return {
  tonumber(counts[1] or 0), redis.call('ZCARD', KEYS[1] .. 'leases'),
  tonumber(counts[2] or 0), tonumber(counts[3] or 0), redis.call('HLEN', KEYS[1] .. 'quiet'),
}
