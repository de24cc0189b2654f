-- Host queues. Invariant: a host is in its lane exactly when it has entries and a free slot, and
-- its score there is never before its `next`.
--
-- The fields of a host's hash.
--   limit, delay, batch   its pace: slots, milliseconds between fetches, and the size of a batch
--   active, next          slots in use, and the earliest time of its next fetch
--   strikes, since        its back-off: failures in a row, and the time of the first
--   struck, cause         the time and the words of the last failure
--   cap, cap_until        a lower limit that the host itself has imposed
--   wall, floor           how its firewall was known, and the least delay because of that
--   lane                  `untried`, or by its last fetch `ready` (quick and well) or `slow`
--   packed, low           the best rank in its blocks, and the size at which more must come back
--   given_up_until        until when its queue fails, because the back-off has lasted too long

local FORGET_IDLE_HOST_MS = 600000

-- Redis would print a whole number as a float, which is several times slower.
local function digits(number) return number == 1 and '1' or string.format('%d', number) end

local function load_host(name)
  local v = redis.call('HMGET', P .. 'host:' .. name, 'limit', 'delay', 'active', 'next',
    'strikes', 'since', 'struck', 'cap', 'cap_until', 'cause', 'given_up_until', 'batch', 'lane',
    'packed', 'low', 'wall', 'floor')
  return {
    name = name, key = P .. 'host:' .. name,
    limit = tonumber(v[1] or 1), delay = tonumber(v[2] or 0), batch = tonumber(v[12] or 0),
    active = tonumber(v[3] or 0), next = tonumber(v[4] or 0),
    strikes = tonumber(v[5] or 0), since = tonumber(v[6] or now), struck = tonumber(v[7] or 0),
    cap = tonumber(v[9] or 0) > now and tonumber(v[8]),
    given_up = tonumber(v[11] or 0) > now and v[10],
    is_new = not v[1], lane = v[13] or v[1] and 'ready' or 'untried',
    packed = tonumber(v[14]), low = tonumber(v[15]), wall = v[16], floor = tonumber(v[17]),
  }
end

local function slots_of(host)
  if host.strikes > 0 then return 1 end
  return math.min(host.limit, host.cap or host.limit)
end

-- Whether the entries that should go next will soon be those in its blocks.
local function runs_low(host, size)
  if tonumber(size or 0) <= host.low then return true end
  local rank = redis.call('ZRANGE', P .. 'ranks:' .. host.name, '0', '0')[1]
  if tonumber(rank) ~= host.packed then return tonumber(rank) > host.packed end
  return redis.call('LLEN', P .. 'queue:' .. rank .. ':' .. host.name) <= host.low
end

local function save_host(host)
  redis.call('HSET', host.key, 'limit', digits(host.limit), 'delay', digits(host.delay),
    'batch', digits(host.batch), 'active', digits(host.active), 'next', digits(host.next),
    'lane', host.lane)
  local size = redis.call('ZSCORE', P .. 'sizes', host.name)
  if size and (host.given_up or host.active < slots_of(host)) then
    local due = host.given_up and now or math.max(host.next, now)
    redis.call('ZADD', P .. host.lane, digits(due), host.name)
  else
    redis.call('ZREM', P .. host.lane, host.name)
  end
  if host.packed and runs_low(host, size) then
    redis.call('ZADD', P .. 'wanted', 'NX', now, host.name)
  end
  if size or host.active > 0 or host.packed then
    redis.call('PERSIST', host.key)
  else
    redis.call('PEXPIRE', host.key, math.max(host.next - now, 0) + FORGET_IDLE_HOST_MS)
  end
end

local function forgive(host)
  redis.call('HDEL', host.key, 'strikes', 'since', 'struck', 'cause', 'given_up_until')
  host.strikes, host.given_up = 0, false
end

-- Returns true if the host's queue was empty. The caller counts the entries as queued.
local function push(name, rank, entries, at_head)
  local queue, size = P .. 'queue:' .. rank .. ':' .. name, digits(#entries)
  if redis.call(at_head and 'LPUSH' or 'RPUSH', queue, unpack(entries)) == #entries then
    redis.call('ZADD', P .. 'ranks:' .. name, rank, rank)
  end
  return redis.call('ZINCRBY', P .. 'sizes', size, name) == size
end

local function pop(name)
  local rank = redis.call('ZRANGE', P .. 'ranks:' .. name, '0', '0')[1]
  if not rank then return end
  local queue = P .. 'queue:' .. rank .. ':' .. name
  local entry = redis.call('LPOP', queue)
  if redis.call('EXISTS', queue) == 0 then redis.call('ZREM', P .. 'ranks:' .. name, rank) end
  if redis.call('ZINCRBY', P .. 'sizes', '-1', name) == '0' then
    redis.call('ZREM', P .. 'sizes', name)
  end
  return rank, entry
end

local function make_ticket(rank, name, entry) return rank .. '\n' .. name .. '\n' .. entry end
local function read_ticket(ticket) return string.match(ticket, '^(.-)\n(.-)\n(.*)$') end

-- A host keeps the strictest pace of the seeds that have work there: entries that are queued,
-- leased or waiting for a retry. A pace's score is its delay, or without one, minus its limit.

-- Returns true if the seed had no work on the host.
local function add_work(name, seed, entries)
  return seed ~= '' and redis.call('HINCRBY', P .. 'work:' .. name, seed, digits(entries)) == entries
end

local function remove_work(name, entry)
  local seed = string.match(entry, '^%S+ (%S+)')
  if seed and redis.call('HINCRBY', P .. 'work:' .. name, seed, '-1') <= 0 then
    redis.call('HDEL', P .. 'work:' .. name, seed)
    redis.call('ZREM', P .. 'paces:' .. name, seed)
  end
end

local function note_pace(name, seed, limit, delay)
  if redis.call('HEXISTS', P .. 'work:' .. name, seed) == 1 then
    redis.call('ZADD', P .. 'paces:' .. name, tonumber(delay) > 0 and delay or -limit, seed)
  end
end

-- The limit and delay that hold for the host, given those of the seed that has just fetched.
local function strictest_pace(name, limit, delay)
  local score = tonumber(redis.call('ZRANGE', P .. 'paces:' .. name, '-1', '-1', 'WITHSCORES')[2])
  if not score then return limit, delay end
  if score > 0 then return 1, math.max(score, delay) end
  return math.min(-score, limit), delay
end

local function count(field, by)
  if by ~= 0 then redis.call('HINCRBY', P .. 'counts', field, digits(by)) end
end

-- A seed is open while it has entries here that are queued, leased, in blocks or paused. Once it has
-- none, it is quiet, until a worker has looked whether its pass is over. A task has a comma after its seed.
local function count_open(seeds, by)
  for seed in string.gmatch(seeds, '[^,]+') do
    if redis.call('HINCRBY', P .. 'open', seed, digits(by)) <= 0 then
      redis.call('HDEL', P .. 'open', seed)
      redis.call('HSET', P .. 'quiet', seed, digits(real_now))
    end
  end
end

local function seed_of(entry) return string.match(entry, '^%S+ (%S*)') end

-- Paused entries are parked, and yet count as queued, so that the crawl does not end without them.
local function is_pause(label) return string.sub(label, 1, 2) == 'p:' end

local function park(label, ticket)
  local _, name, entry = read_ticket(ticket)
  remove_work(name, entry)
  redis.call('RPUSH', P .. 'parked:' .. label, ticket)
  redis.call('HINCRBY', P .. 'parked', label, 1)
  if is_pause(label) then count('queued', 1) else count_open(seed_of(entry), -1) end
end

-- Queues an entry that was set aside. Without its patterns, it is never parked as a trap or a view.
local function take_back(rank, name, entry, keep_patterns)
  add_work(name, seed_of(entry), 1)
  if not keep_patterns then entry = string.gsub(entry, '^(%S+ %S*) %S* %S*', '%1  ', 1) end
  if push(name, rank, {entry}) then save_host(load_host(name)) end
end

-- Returns the lease's ticket, or false if the lease has ended already.
local function end_lease(id)
  local ticket = redis.call('HGET', P .. 'leased', id)
  if not ticket then return false end
  redis.call('HDEL', P .. 'leased', id)
  redis.call('ZREM', P .. 'leases', id)
  if redis.call('HDEL', P .. 'slots', id) == 1 then
    -- Its holder never said when the download ended, so it may have been just now.
    local _, name = read_ticket(ticket)
    local host = load_host(name)
    host.active, host.next = host.active - 1, math.max(host.next, now + host.delay)
    save_host(host)
  end
  return ticket
end
