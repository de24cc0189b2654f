-- Layers that Redis format 1 has made. There, a block is a whole shard, of 16,381 bits or more.

-- Calls `visit` with the shard and each position of the hash, until that returns false.
local function each_position(layer, hash, visit)
  local shard, position, step, turn = struct.unpack('<I4I4I4I4', hash)
  local key = string.format('%s%d', layer.prefix, shard % layer.blocks)
  for _ = 1, layer.hashes do
    if not visit(key, string.format('%d', position % layer.bits)) then return false end
    position, step = position + step, step + turn
  end
  return true
end

local function format_1_holds(layer, hash)
  return each_position(layer, hash, function(key, position)
    return redis.call('GETBIT', key, position) == 1
  end)
end

local function format_1_add(layer, hash)
  each_position(layer, hash, function(key, position)
    return redis.call('SETBIT', key, position, '1')
  end)
end
