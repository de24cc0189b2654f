#!lua
-- Queue the entries that the Bloom filter has not seen. Seen means queued: Lua does not roll back,
-- so an entry's bits are set only after it is in its queue.
-- After the filter's two, ARGV has groups of entries. Each starts with its host and with
-- "RANK LIMIT DELAY MODE COUNT SEED", and then gives the hash and the text of each entry.
-- Returns how many were queued.
--include steady_clock
--include bloom
--include hosts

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

local admitted, at, is_taken = 0, 3, {}
while ARGV[at] do
  local rank, limit, delay, mode, size, seed =
    string.match(ARGV[at + 1], '^(%S+) (%S+) (%S+) (%S+) (%S+) (.*)')
  local name, entries, hashes = ARGV[at], {}, {}
  for i = at + 2, at + 2 * size, 2 do
    local hash = ARGV[i]
    local is_new = hash ~= '' and not is_taken[hash] and unseen_mark(hash)
    if is_new then hashes[#hashes + 1], is_taken[hash] = is_new, true end
    if is_new or hash == '' or mode ~= 'new' then entries[#entries + 1] = ARGV[i + 1] end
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
