#!lua flags=allow-oom
-- Apply a worker's updates to its leases: ARGV[3] is a JSON list of {action, lease, ...}.
-- An update to a lease that has ended changes nothing. Returns the leases it could not renew.
--include steady_clock
--include hosts

local lease_ms, patience_ms = tonumber(ARGV[1]), tonumber(ARGV[2])
local FIRST_PAUSE_MS, LONGEST_PAUSE_MS, CAP_MS = 1000, 60000, 60000
local FIRST_FLOOR_MS, TOP_FLOOR_MS, RELIEF = 250, 30000, 0.99
local actions, lost, done = {}, {}, 0

local function strike(host, claimed_at, asked_ms, cause)
  -- Time in which no worker asked, as while the crawl was stopped, is not held against the host.
  if claimed_at - host.next > LONGEST_PAUSE_MS then host.since = now end
  -- Fetches that were under way together failed for one reason, and count once.
  if claimed_at >= host.struck then host.strikes = host.strikes + 1 end
  local pause = asked_ms > 0 and asked_ms
    or math.min(FIRST_PAUSE_MS * 2 ^ (host.strikes - 1), LONGEST_PAUSE_MS)
  host.next = math.max(host.next, now + pause)
  redis.call('HSET', host.key, 'strikes', host.strikes, 'since', host.since, 'struck', now + 1,
    'cause', cause)
  if now + asked_ms - host.since > patience_ms then
    host.given_up = cause
    redis.call('HSET', host.key, 'given_up_until', host.next + LONGEST_PAUSE_MS)
  end
end

-- Each time that a wall goes up, the delay doubles. It shrinks again with every good answer.
local function heed_wall(host, effect, delay, wall)
  if effect == 'slow_down' then
    if host.strikes == 0 or not host.floor then
      host.floor = math.min(2 * math.max(host.floor or 0, delay, FIRST_FLOOR_MS / 2), TOP_FLOOR_MS)
    end
    redis.call('HSET', host.key, 'wall', wall, 'floor', digits(host.floor))
  elseif effect == 'answered' and host.floor * RELIEF > math.max(delay, FIRST_FLOOR_MS / 5) then
    host.floor = math.floor(host.floor * RELIEF)
    redis.call('HSET', host.key, 'floor', digits(host.floor))
  elseif effect == 'answered' then
    host.floor = nil
    redis.call('HDEL', host.key, 'wall', 'floor')
  else
    redis.call('HDEL', host.key, 'wall')  -- It is in other trouble now.
  end
end

function actions.release(id, name, seed, effect, limit, delay, batch, pause, cause, lane, wall)
  local claimed_at = tonumber(redis.call('HGET', P .. 'slots', id))
  if not claimed_at then return end
  redis.call('HDEL', P .. 'slots', id)
  local host = load_host(name)
  host.active = host.active - 1
  if effect == 'none' or effect == 'excused' then
    -- An outage of ours is not held against the host.
    if effect == 'excused' and host.strikes > 0 then redis.call('HSET', host.key, 'since', now) end
    host.next = math.max(host.next, now + pause)
  else
    if lane ~= host.lane then redis.call('ZREM', P .. host.lane, name) end
    host.lane = lane
    note_pace(name, seed, limit, delay)
    limit, delay = strictest_pace(name, limit, delay)
    if host.floor or effect == 'slow_down' then heed_wall(host, effect, delay, wall) end
    if host.floor then limit, delay = 1, math.max(delay, host.floor) end
    host.limit, host.delay, host.batch = limit, delay, batch
    -- The clock is rounded down, so one more millisecond keeps the whole delay.
    if delay > 0 then host.next = math.max(host.next, now + delay + 1) end
    if effect == 'fewer_slots' then
      host.cap = math.max(math.min(host.active, (host.cap or limit) - 1), 1)
      redis.call('HSET', host.key, 'cap', host.cap, 'cap_until', now + CAP_MS)
    end
    if effect == 'doubt' and host.strikes == 0 then pause = 0 end
    if effect ~= 'answered' then
      strike(host, claimed_at, pause, cause)
    elseif host.strikes > 0 and claimed_at >= host.struck then
      forgive(host)
    end
  end
  save_host(host)
end

function actions.hand_over(id, successor)
  local claimed_at = redis.call('HGET', P .. 'slots', id)
  if claimed_at and redis.call('HEXISTS', P .. 'leased', successor) == 1 then
    redis.call('HDEL', P .. 'slots', id)
    redis.call('HSET', P .. 'slots', successor, claimed_at)
  end
end

function actions.renew(id)
  if redis.call('ZSCORE', P .. 'leases', id) then
    redis.call('ZADD', P .. 'leases', now + lease_ms, id)
  else
    lost[#lost + 1] = id
  end
end

function actions.ack(id)
  local ticket = end_lease(id)
  if not ticket then return end
  local _, name, entry = read_ticket(ticket)
  remove_work(name, entry)
  count_open(seed_of(entry), -1)
  done = done + 1
end

function actions.requeue(id, entry, wait, rank)
  local ticket = end_lease(id)
  if not ticket then return end
  local _, name = read_ticket(ticket)
  if wait > 0 then
    redis.call('ZADD', P .. 'retries', now + wait, id .. '\n' .. make_ticket(rank, name, entry))
  else
    push(name, rank, {entry}, true)
    save_host(load_host(name))
  end
  count('queued', 1)
end

function actions.park(id, label, is_over_budget)
  local ticket = end_lease(id)
  if not ticket then return end
  if is_over_budget then redis.call('SADD', P .. 'spent', label) end
  -- Nobody would release what is parked under a pause or a drop that has been lifted meanwhile.
  if string.find(label, '^[pd]:') and string.find(redis.call('HGET', P .. 'holds', label) or '-', '^%-') then
    local rank, name, entry = read_ticket(ticket)
    push(name, rank, {entry}, true)
    save_host(load_host(name))
    return count('queued', 1)
  end
  park(label, ticket)
end

for _, update in ipairs(cjson.decode(ARGV[3])) do actions[update[1]](unpack(update, 2)) end
count('done', done)
return lost
