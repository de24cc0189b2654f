#!lua
-- Count the request ARGV[2] against the max_pages of the seed ARGV[1], once however often it is
-- retried. ARGV[3] is 1 for the seed's own URL, which counts in its first pass only. Returns 1
-- if it may be fetched.
--include options

local P, id, request = KEYS[1], ARGV[1], ARGV[2]
-- Read here, because a worker's copy of the seed may be from before the budget was raised.
local seed = with_options(P .. 'options', redis.call('HGET', P .. 'seeds', id))
local most = cjson.decode(seed or '{}').max_pages or math.huge
local budget = P .. 'budget:' .. id
local earlier = tonumber(redis.call('HGET', P .. 'spent_pages', id) or 0)
if earlier > 0 and ARGV[3] == '1' then return 1 end
if earlier + redis.call('SCARD', budget) < most then redis.call('SADD', budget, request) end
return redis.call('SISMEMBER', budget, request)
