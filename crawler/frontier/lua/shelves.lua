-- A block is tickets that have left their lists, joined by line breaks. It never changes, and
-- returns a part at a time. It is listed on a shelf as "ID LEFT", where LEFT counts the tickets at
-- its end that have not returned. Its bytes are in `block_bytes`, or else in the store.
--
--   a host's shelf   The tail of its queue. The score is the rank of the block's next ticket.
--   LOOSE            Whole queues of untried hosts, and parked links that have been released.
--   LOOSE .. label   Links that are parked under that label.
--
-- Only the tickets on a host's shelf count as its seeds' work there.

local LOOSE = '*'
-- The score of a loose block whose entries do not count as their seeds' open ones until they return.
local NOT_OPEN = -1
-- Loose blocks return while a partition has fewer untried hosts than this.
local FEW_HOSTS = 50

local function shelf_key(shelf) return P .. 'shelf:' .. shelf end

-- Call it after any change to the host's shelf.
local function note_shelf(name, change, head)
  local host = load_host(name)
  host.packed = tonumber(redis.call('ZRANGE', shelf_key(name), '0', '0', 'WITHSCORES')[2])
  host.low = math.floor(head / 2)
  if host.packed then
    redis.call('ZINCRBY', P .. 'packed', change, name)
    redis.call('HSET', host.key, 'packed', host.packed, 'low', host.low)
  else
    redis.call('ZREM', P .. 'packed', name)
    redis.call('HDEL', host.key, 'packed', 'low')
  end
  save_host(host)
end
