#!lua flags=allow-oom
-- Take up to `want` slots of the hosts whose time has come, after taking back expired leases
-- and due retries. From ARGV[7] on come the lanes to serve, each with the most slots that it may
-- take. `slots_in_use` says how many slots the worker has on each host; no worker gets more than its
-- share of them, so that one busy host keeps every worker busy.
-- Returns Redis's time, its skew, the milliseconds until there may be more (-1: unknown), and the
-- leases of each slot.
--include steady_clock
--include hosts
--include barren
--include holds

local want, lease_ms, id_prefix = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local workers, slots_in_use = tonumber(ARGV[4]), cjson.decode(ARGV[5])
-- Until a partition is built from its store, it lacks the pauses and drops. And a worker that knows
-- it under another id has yet to drop its caches. ARGV[6] is empty if the crawl has no store.
if ARGV[6] ~= '' and redis.call('HGET', P .. 'counts', 'crawl') ~= ARGV[6] then
  return {real_now, skew, -1, {}}
end
-- Bounds the work of one call.
local MOST = 100
local queued = 0

local function due(key)
  return redis.call('ZRANGE', P .. key, '-inf', digits(now), 'BYSCORE', 'LIMIT', '0', digits(MOST))
end

for _, id in ipairs(due('leases')) do
  local rank, name, entry = read_ticket(end_lease(id))
  local expiries, rest = string.match(entry, '^.(%d+)(.*)$')
  push(name, rank, {'0' .. expiries + 1 .. rest}, true)
  save_host(load_host(name))
  queued = queued + 1
end

for _, member in ipairs(due('retries')) do
  local rank, name, entry = read_ticket(string.match(member, '^.-\n(.*)$'))
  push(name, rank, {entry})
  save_host(load_host(name))
  redis.call('ZREM', P .. 'retries', member)
end

local any_spent = redis.call('EXISTS', P .. 'spent') == 1
local any_traps = redis.call('EXISTS', P .. 'patterns') == 1

-- Now and then a view is fetched after all, in case its pattern also has real pages.
local PROBES = {[15] = true, [60] = true, [250] = true, [1000] = true, [4000] = true}
local function is_view(barren, view)
  return view ~= '' and tonumber(redis.call('HGET', barren, view) or 0) >= VIEW_SCORE
    and not PROBES[redis.call('HINCRBY', barren, view, 1)]
end

-- Links from pages that still add something are followed, whatever they look like.
local function trap_label(barren, pattern, family, source)
  if source == '' then return end
  local scores = redis.call('HMGET', barren, pattern, family, string.match(source, '^([^,]*),?(.*)'))
  local own, of_family, of_source, of_source_family = unpack(scores)
  local function reaches(score, least) return tonumber(score or 0) >= least end
  local is_barren_too = reaches(own, SUSPECT_SCORE) and reaches(of_source, SUSPECT_SCORE)
  if reaches(of_family, TRAP_SCORE) and is_barren_too
    or reaches(of_family, HOPELESS_SCORE) and reaches(of_source_family, SUSPECT_SCORE) then
    return family
  end
  if reaches(own, TRAP_SCORE) and reaches(of_source, SUSPECT_SCORE) then return pattern end
end

local function parking_label(name, entry)
  local hold = holds[1] and hold_on(name, entry)
  if hold or not any_spent and not any_traps then return hold end
  local seed, pattern, family, view, source =
    string.match(entry, '^1%d+ (%S*) ([^, ]*),?([^, ]*),?(%S*) (%S*)')
  if not seed then return end
  if any_spent and redis.call('SISMEMBER', P .. 'spent', seed) == 1 then return seed end
  if not any_traps then return end
  local barren = P .. 'barren:' .. name
  return is_view(barren, view) and view or trap_label(barren, pattern, family, source)
end

local batches, parked = {}, 0
local function has_share(host)
  return host.given_up or (slots_in_use[host.name] or 0) < math.ceil(slots_of(host) / workers)
end
local function has_slot(host)
  return has_share(host) and (host.given_up or host.active < slots_of(host))
end

local leased = 0
local function lease_next(host)
  while parked < MOST do
    local rank, entry = pop(host.name)
    if not rank then return end
    queued = queued - 1
    local label = parking_label(host.name, entry)
    if not label then
      local id = id_prefix .. leased
      redis.call('HSET', P .. 'leased', id, make_ticket(rank, host.name, entry))
      redis.call('ZADD', P .. 'leases', now + lease_ms, id)
      leased = leased + 1
      return {id, rank, entry}
    end
    park(label, make_ticket(rank, host.name, entry))
    parked = parked + 1
  end
end

-- The first lease of a batch takes a slot, and each of the others gets it from the one before.
local function lease_batch(host)
  local most = 1
  if host.batch > 1 and host.delay == 0 and host.strikes == 0 then
    local size = redis.call('ZSCORE', P .. 'sizes', host.name) or 0
    most = math.min(host.batch, size / slots_of(host), MOST - leased)
  end
  local batch = {lease_next(host)}
  while batch[1] and #batch + 1 <= most do
    local behind = lease_next(host)
    if not behind then break end
    batch[#batch + 1] = behind
  end
  return batch
end

local function lease_from(host, most)
  local cookies = redis.call('HVALS', P .. 'cookies:' .. host.name)
  while #batches < most and has_slot(host) do
    local batch = lease_batch(host)
    if not batch[1] then return end
    if not host.given_up then
      redis.call('HSET', P .. 'slots', batch[1][1], now)
      host.active, slots_in_use[host.name] = host.active + 1, (slots_in_use[host.name] or 0) + 1
    end
    batches[#batches + 1] = {host.name, host.lane, slots_of(host), host.delay,
      host.given_up or '', cookies, batch, host.wall or ''}
  end
end

local hosts_in_use = 0
for _ in pairs(slots_in_use) do hosts_in_use = hosts_in_use + 1 end

-- Serves a lane until there are `most` batches. Returns the milliseconds until it has more.
local function serve(lane, most)
  local scan = most - #batches + hosts_in_use
  local hosts = redis.call('ZRANGE', P .. lane, '0', scan, 'WITHSCORES')
  for i = 1, #hosts, 2 do
    local ready_at = tonumber(hosts[i + 1])
    if ready_at > now then return ready_at - now end
    if #batches >= most and not slots_in_use[hosts[i]] then return 0 end
    local host = load_host(hosts[i])
    if #batches < most and has_share(host) then
      -- A host that is due and yet paused was given up until a moment ago.
      if host.given_up or host.next <= now then lease_from(host, most) end
      save_host(host)
    end
    if has_slot(host) and redis.call('ZSCORE', P .. lane, host.name) then return 0 end
  end
  return #hosts > 2 * scan and 0 or math.huge
end

local wait = math.huge
for i = 7, #ARGV, 2 do
  if #batches == want and wait == 0 then break end
  wait = math.min(wait, serve(ARGV[i], math.min(#batches + ARGV[i + 1], want)))
end

count('queued', queued)
return {real_now, skew, wait == math.huge and -1 or wait, batches}
