#!lua flags=allow-oom
-- Clear what the pass of the seed ARGV[1] has used. ARGV[2] is the tags that have had their event,
-- and ARGV[3] the milliseconds until its next pass, or 0.
--include clock

local id, told, every = ARGV[1], ARGV[2], tonumber(ARGV[3])
-- Past this, the counts of finished seeds make room. Their events have the sums.
local MOST_SEEDS_WITH_REFUSALS = 5000

redis.call('HDEL', P .. 'revisiting', id)
local tags = redis.call('HGET', P .. 'tags', id) or ''
if tags == told then
  redis.call('HDEL', P .. 'tags', id)
elseif string.sub(tags, 1, #told) == told then
  redis.call('HSET', P .. 'tags', id, string.sub(tags, #told + 1))
end
if redis.call('HEXISTS', P .. 'seeds', id) == 0 then return end

local fetches = redis.call('SCARD', P .. 'budget:' .. id)
if fetches > 0 then
  redis.call('HINCRBY', P .. 'spent_pages', id, fetches)
  redis.call('UNLINK', P .. 'budget:' .. id)
end
if redis.call('HLEN', P .. 'refused_by') > MOST_SEEDS_WITH_REFUSALS then
  redis.call('HDEL', P .. 'refused_by', id)
end
-- A retry, or the seed given again, does not put off a pass that is planned.
if every > 0 then redis.call('ZADD', P .. 'due', 'NX', now + every, id) end
