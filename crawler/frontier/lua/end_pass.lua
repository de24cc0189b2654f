#!lua flags=allow-oom
-- Free what the pass of the seed ARGV[1] has used.
local P, id = KEYS[1], ARGV[1]
-- Past this, the counts of finished seeds make room. Their passes have the sums.
local MOST_SEEDS_WITH_REFUSALS = 5000
if redis.call('HEXISTS', P .. 'seeds', id) == 0 then return end
local fetches = redis.call('SCARD', P .. 'budget:' .. id)
if fetches > 0 then
  redis.call('HINCRBY', P .. 'spent_pages', id, fetches)
  redis.call('UNLINK', P .. 'budget:' .. id)
end
if redis.call('HLEN', P .. 'refused_by') > MOST_SEEDS_WITH_REFUSALS then
  redis.call('HDEL', P .. 'refused_by', id)
end
