#!lua
-- Queue the entries that the Bloom filter has not seen. Seen means queued: Lua does not roll back,
-- so an entry's bits are set only after it is in its queue.
-- After the filter's two, ARGV says whether the crawl has a store, and then has groups of
-- entries. Each starts with its host and with
-- "RANK LIMIT DELAY MODE COUNT SEED", and then gives the hash and the text of each entry.
-- queues.py describes the modes. Returns how many were queued.
--include steady_clock
--include bloom
--include hosts

if ARGV[3] == '1' and redis.call('HEXISTS', P .. 'counts', 'crawl') == 0 then
  return redis.error_reply('UNBUILT Redis is being rebuilt from the store')
end

local PASSED_SECONDS = 30 * 86400

-- Whether an entry is queued, given whether the filter takes it for new.
local function is_wanted(mode, hash, is_new, seed)
  if hash == '' then return true end
  if mode == 'missing' then return redis.call('SADD', P .. 'missing', hash) == 1 end
  if mode ~= 'once' then return is_new or mode ~= 'new' end
  local is_first = redis.call('SADD', P .. 'passed:' .. seed, hash) == 1
  redis.call('EXPIRE', P .. 'passed:' .. seed, PASSED_SECONDS)
  return is_first
end

local function enqueue(name, rank, entries, seed, limit, delay, mode)
  count_open(seed, #entries)
  local is_new_seed = add_work(name, seed, #entries)
  if is_new_seed then note_pace(name, seed, limit, delay) end
  if push(name, rank, entries) or is_new_seed or mode == 'revive' then
    local host = load_host(name)
    -- From then on, each fetch sets the pace. A stricter one need not wait for that.
    if host.is_new then host.limit = tonumber(limit) end
    host.limit, host.delay = math.min(host.limit, limit), math.max(host.delay, delay)
    if mode == 'revive' and host.given_up then forgive(host) end
    save_host(host)
  end
end

local admitted, at, is_taken = 0, 4, {}
while ARGV[at] do
  local rank, limit, delay, mode, size, seed =
    string.match(ARGV[at + 1], '^(%S+) (%S+) (%S+) (%S+) (%S+) (.*)')
  local name, entries, hashes = ARGV[at], {}, {}
  for i = at + 2, at + 2 * size, 2 do
    local hash = ARGV[i]
    local is_new = hash ~= '' and mode ~= 'once' and not is_taken[hash] and unseen_hash(hash)
    if is_new then hashes[#hashes + 1], is_taken[hash] = is_new, true end
    if is_wanted(mode, hash, is_new, seed) then entries[#entries + 1] = ARGV[i + 1] end
  end
  if entries[1] then enqueue(name, rank, entries, seed, limit, delay, mode) end
  for i = 1, #hashes do bloom_add(hashes[i]) end
  admitted, at = admitted + #entries, at + 2 + 2 * size
end
if admitted > 0 then
  bloom_save()
  count('queued', admitted)
  count('admitted', admitted)
end
return admitted
