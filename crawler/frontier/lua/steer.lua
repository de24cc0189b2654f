#!lua flags=allow-oom
-- Make a partition's pauses and drops the pairs of a label and a rule from ARGV[2] on, unless it
-- has heard of a later change than the one numbered ARGV[1]. One that is lifted stays, with a "-"
-- before its rule, for as long as links are parked under it. Returns the labels of those.
local P, number = KEYS[1], tonumber(ARGV[1])
if tonumber(redis.call('HGET', P .. 'counts', 'steering') or 0) > number then return {} end
local wanted, lifted = {}, {}
for i = 2, #ARGV, 2 do
  wanted[ARGV[i]] = true
  redis.call('HSET', P .. 'holds', ARGV[i], ARGV[i + 1])
end
local holds = redis.call('HGETALL', P .. 'holds')
for i = 1, #holds, 2 do
  local label, rule = holds[i], string.gsub(holds[i + 1], '^%-', '')
  if not wanted[label] and redis.call('HEXISTS', P .. 'parked', label) == 1 then
    redis.call('HSET', P .. 'holds', label, '-' .. rule)
    lifted[#lifted + 1] = label
  elseif not wanted[label] then
    redis.call('HDEL', P .. 'holds', label)
  end
end
redis.call('HSET', P .. 'counts', 'steering', number)
if #lifted == 0 then redis.call('HSET', P .. 'counts', 'steered', number) end
return lifted
