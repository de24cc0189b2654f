#!lua flags=allow-oom
-- Make blocks of what will not be fetched soon. A host keeps the first ARGV[2] entries of its queue.
-- The blocks are named after ARGV[1]. Returns the id and the text of each, for the caller to
-- compress. If it never does, they work as they are. With further arguments, it packs only the
-- links that are parked under those labels.
--include steady_clock
--include hosts
--include shelves

local id_prefix, head = ARGV[1], tonumber(ARGV[2])
-- Bounds a block, and the work of one call.
local room, made = 1000, {}
local KEPT_UNTRIED, HOSTS_A_CALL = 4 * FEW_HOSTS, 100

local function shelve(shelf, score, tickets)
  local id, text = id_prefix .. #made, table.concat(tickets, '\n')
  redis.call('HSET', P .. 'block_bytes', id, text)
  redis.call('ZADD', shelf_key(shelf), score, id .. ' ' .. #tickets)
  made[#made + 1] = {id, text}
end

-- Adds the last `count` entries of a host's queue to `tickets`, in their order.
local function take_tail(name, count, tickets)
  local first = #tickets
  for _, rank in ipairs(redis.call('ZRANGE', P .. 'ranks:' .. name, '0', count - 1, 'REV')) do
    local queue, wanted = P .. 'queue:' .. rank .. ':' .. name, first + count - #tickets
    if wanted == 0 then break end
    local prefix = make_ticket(rank, name, '')
    for _, entry in ipairs(redis.call('RPOP', queue, wanted)) do
      tickets[#tickets + 1] = prefix .. entry
    end
    if redis.call('EXISTS', queue) == 0 then redis.call('ZREM', P .. 'ranks:' .. name, rank) end
  end
  for i = 1, count / 2 do
    local a, b = first + i, first + count + 1 - i
    tickets[a], tickets[b] = tickets[b], tickets[a]
  end
  if redis.call('ZINCRBY', P .. 'sizes', -count, name) == '0' then
    redis.call('ZREM', P .. 'sizes', name)
  end
  room = room - count
end

-- A host takes more memory than its few entries, so those last in line go altogether.
local function cut_untried_hosts()
  local spare = math.min(redis.call('ZCARD', P .. 'untried') - KEPT_UNTRIED, HOSTS_A_CALL)
  if spare < FEW_HOSTS / 2 then return end
  local tickets = {}
  for _, name in ipairs(redis.call('ZRANGE', P .. 'untried', -spare, '-1')) do
    local host, size = load_host(name), tonumber(redis.call('ZSCORE', P .. 'sizes', name))
    local work = redis.call('HVALS', P .. 'work:' .. name)
    -- Not if it has leases, blocks, or the paces of several seeds to remember.
    if #work ~= 1 or tonumber(work[1]) ~= size or host.next > now then
      redis.call('ZADD', P .. 'untried', host.next, name)
    elseif size <= room then
      take_tail(name, size, tickets)
      redis.call('DEL', host.key, P .. 'work:' .. name)
      -- A seed that asks for a long delay goes on holding others to it.
      if host.delay <= 1000 then redis.call('DEL', P .. 'paces:' .. name) end
      redis.call('ZREM', P .. 'untried', name)
    end
  end
  if #tickets > 0 then
    shelve(LOOSE, 0, tickets)
    redis.call('ZADD', P .. 'wanted', 'NX', now, LOOSE)
  end
end

local function cut_long_queues()
  local longest = redis.call('ZRANGE', P .. 'sizes', '+inf', '(' .. 2 * head, 'BYSCORE', 'REV',
    'LIMIT', '0', HOSTS_A_CALL, 'WITHSCORES')
  for i = 1, #longest, 2 do
    if room < head then return end
    local name, tickets = longest[i], {}
    take_tail(name, math.min(longest[i + 1] - head, room), tickets)
    shelve(name, (read_ticket(tickets[1])), tickets)
    note_shelf(name, #tickets, head)
  end
end

local function cut_parked_links(labels)
  for _, label in ipairs(labels) do
    -- One stays, from which unpark.lua learns the host of a trap.
    local spare = math.min(redis.call('LLEN', P .. 'parked:' .. label) - 1, room)
    if spare >= head then
      local tickets = redis.call('LPOP', P .. 'parked:' .. label, spare)
      shelve(LOOSE .. label, 0, tickets)
      room = room - #tickets
    end
  end
end

if ARGV[3] then
  cut_parked_links({unpack(ARGV, 3)})
  return made
end
cut_parked_links(redis.call('HRANDFIELD', P .. 'parked', '20'))
cut_untried_hosts()
cut_long_queues()
return made
