#!lua
-- Queue the entries that the Bloom filter has not seen. Seen means queued: Lua does not roll back,
-- so an entry's bits are set only after it is in its queue.
-- ARGV after the filter's two: hash, host, rank, entry, limit, delay and mode, for each entry.
-- Returns how many were queued.
--include steady_clock
--include bloom
--include hosts

local admitted = 0
for i = 3, #ARGV, 7 do
  local hash, name, rank, entry, limit, delay, mode = unpack(ARGV, i, i + 6)
  local seen = hash ~= '' and bloom_holds(hash)
  if not seen or mode ~= 'new' then
    local new_seed = add_work(name, entry)
    if new_seed then note_pace(name, new_seed, limit, delay) end
    if push(name, rank, entry) or new_seed or mode == 'revive' then
      local host = load_host(name)
      -- From then on, each fetch sets the pace. A stricter one need not wait for that.
      if host.is_new then host.limit = tonumber(limit) end
      host.limit, host.delay = math.min(host.limit, limit), math.max(host.delay, delay)
      if mode == 'revive' and host.given_up then forgive(host) end
      save_host(host)
    end
    if hash ~= '' and not seen then bloom_add(hash) end
    admitted = admitted + 1
  end
end
if admitted > 0 then
  bloom_save()
  count('queued', admitted)
  count('admitted', admitted)
end
return admitted
