#!lua flags=allow-oom
-- The next block of up to ARGV[2] shelves from which entries should return, as {shelf, "ID LEFT", bytes}.
-- For a while, no other caller gets those shelves. ARGV[1] is 1 if Redis has memory to spare.
-- Returns them after whether the partition has any queued blocks.
--include steady_clock
--include hosts
--include shelves

local TURN_MS, found = 3000, {}

local function needs_loose()
  return redis.call('ZCARD', P .. (ARGV[1] == '1' and 'untried' or 'sizes')) < FEW_HOSTS
    or redis.call('ZCARD', P .. 'untried') == 0 and redis.call('ZCOUNT', P .. 'ready', 0, now) == 0
    -- No pass ends meanwhile, since nobody knows whose entries those are.
    or ARGV[1] == '1' and redis.call('ZCOUNT', shelf_key(LOOSE), NOT_OPEN, NOT_OPEN) > 0
end

local due = redis.call('ZRANGE', P .. 'wanted', '-inf', now, 'BYSCORE', 'LIMIT', '0', ARGV[2])
for _, shelf in ipairs(due) do
  local block = redis.call('ZRANGE', shelf_key(shelf), '0', '0')[1]
  if not block then
    redis.call('ZREM', P .. 'wanted', shelf)
  elseif shelf ~= LOOSE or needs_loose() then
    redis.call('ZADD', P .. 'wanted', now + TURN_MS, shelf)
    local bytes = redis.call('HGET', P .. 'block_bytes', string.match(block, '^%S+'))
    found[#found + 1] = {shelf, block, bytes}
  end
end
return {redis.call('EXISTS', P .. 'packed', P .. 'wanted'), found}
