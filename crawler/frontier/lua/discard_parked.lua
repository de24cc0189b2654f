#!lua flags=allow-oom
-- Delete the links that are parked under the label ARGV[1], which must not be a pause's.
local P, label = KEYS[1], ARGV[1]
for _, listing in ipairs(redis.call('ZRANGE', P .. 'shelf:*' .. label, '0', '-1')) do
  redis.call('HDEL', P .. 'block_bytes', string.match(listing, '^%S+'))
end
redis.call('UNLINK', P .. 'parked:' .. label, P .. 'shelf:*' .. label)
redis.call('HDEL', P .. 'parked', label)
redis.call('HDEL', P .. 'patterns', label)
redis.call('SREM', P .. 'spent', label)
