-- A partition's Bloom filter: layers that are added as it fills, each stricter than the last, so
-- that their error rates sum to less than the configured one. A key's bits lie in one block of a
-- layer, so one command reads them all and one writes them.
-- ARGV[1] is the partition's share of the capacity, ARGV[2] the error rate.
--include bloom_format_1

-- A block is 85 words of 48 bits, which Lua's numbers hold exactly.
local BLOCK_BYTES, BLOCK_BITS, WORD_BITS, WORDS = 510, 4080, 48, '<' .. string.rep('I6', 85)
-- Just under a size class of Redis's allocator, and too small to block it.
local SHARD_BLOCKS = 128

local format, byte = string.format, string.byte
local layers = {}
local function load_layer(text)
  local blocks, bits, hashes, capacity = string.match(text, '(%d+) (%d+) (%d+) (%d+)')
  layers[#layers + 1] = {
    prefix = P .. 'bloom:' .. #layers .. ':', blocks = tonumber(blocks), bits = tonumber(bits),
    hashes = tonumber(hashes), capacity = tonumber(capacity), read = {},
  }
end
for _, text in ipairs(redis.call('LRANGE', P .. 'layers', '0', '-1')) do load_layer(text) end
local fill, has_forgotten = unpack(redis.call('HMGET', P .. 'counts', 'fill', 'forgotten'))
fill = tonumber(fill or 0)

local function add_layer()
  -- Hosts never spread evenly, so the second layer is small. From the third, the total doubles.
  local shares = ({1, 0.2, 0.8})[#layers + 1] or 2 ^ (#layers - 2)
  local capacity = math.max(math.ceil(ARGV[1] * shares), 16)
  local rate = ARGV[2] * 0.2 * 0.8 ^ #layers
  -- Setting 20% fewer bits than is best takes 1% more memory.
  local best = -math.log(rate) / math.log(2)
  local hashes = math.ceil(best * 0.8)
  local bits = -capacity * hashes / math.log(1 - rate ^ (1 / hashes))
  -- Some blocks get more keys than others. This makes up for it, down to a rate of 1e-13.
  local blocks = math.ceil(bits * (1 + 0.000106 * best ^ 2) / BLOCK_BITS)
  local text = format('%d %d %d %d', blocks, BLOCK_BITS, hashes, capacity)
  redis.call('RPUSH', P .. 'layers', text)
  load_layer(text)
  fill = 0
end

-- Its shard's key, its start in that, and its bytes: '' in a new shard. A call reads it only once.
local function block_of(layer, number)
  local block = layer.read[number]
  if not block then
    local place = number % SHARD_BLOCKS
    local key = format('%s%d', layer.prefix, (number - place) / SHARD_BLOCKS)
    local start = format('%d', place * BLOCK_BYTES)
    local last = format('%d', (place + 1) * BLOCK_BYTES - 1)
    block = {key = key, start = start, bytes = redis.call('GETRANGE', key, start, last)}
    layer.read[number] = block
  end
  return block
end

-- A key's positions come from Lehmer's generator, with the key's own start and increment.
local PRIME, FACTOR = 2147483647, 48271
local MASKS = {}
for bit = 0, WORD_BITS - 1 do MASKS[bit] = bit == 0 and 1 or 2 * MASKS[bit - 1] end

local function layer_holds(layer, hash)
  if layer.bits ~= BLOCK_BITS then return format_1_holds(layer, hash) end
  local number, state, step = struct.unpack('<I4I4I4', hash)
  local bytes = block_of(layer, number % layer.blocks).bytes
  if bytes == '' then return false end
  for _ = 1, layer.hashes do
    local position = state % BLOCK_BITS
    local bit = position % 8
    if byte(bytes, (position - bit) / 8 + 1) / MASKS[bit] % 2 < 1 then return false end
    state = (state * FACTOR + step) % PRIME
  end
  return true
end

local function layer_add(layer, hash)
  if layer.bits ~= BLOCK_BITS then return format_1_add(layer, hash) end
  local number, state, step = struct.unpack('<I4I4I4', hash)
  number = number % layer.blocks
  local block = block_of(layer, number)
  if block.bytes == '' then
    -- A shard gets its full size at once. Grown, it would take twice the memory.
    local blocks = math.min(layer.blocks - number + number % SHARD_BLOCKS, SHARD_BLOCKS)
    redis.call('SETRANGE', block.key, blocks * BLOCK_BYTES, '\0')
    block.bytes = string.rep('\0', BLOCK_BYTES)
  end
  local words = {struct.unpack(WORDS, block.bytes)}
  for _ = 1, layer.hashes do
    local position = state % BLOCK_BITS
    local bit = position % WORD_BITS
    local index, mask = (position - bit) / WORD_BITS + 1, MASKS[bit]
    if words[index] / mask % 2 < 1 then words[index] = words[index] + mask end
    state = (state * FACTOR + step) % PRIME
  end
  block.bytes = struct.pack(WORDS, unpack(words))
  redis.call('SETRANGE', block.key, block.start, block.bytes)
end

local function bloom_holds(hash)
  for index = #layers, 1, -1 do
    if layer_holds(layers[index], hash) then return true end
  end
  return false
end

-- A filter cannot take a key out. So a key stands for a chain of hashes, each a hash of the last:
-- the first says seen, the second forgotten, the third seen again, and so on.
-- Returns whether the key counts as seen, and the hash that would change that.
local function end_of_chain(hash)
  local is_seen = false
  while bloom_holds(hash) do
    is_seen = not is_seen
    if not has_forgotten then break end
    hash = string.gsub(string.sub(redis.sha1hex(hash), 1, 32), '..', function(pair)
      return string.char(tonumber(pair, 16))
    end)
  end
  return is_seen, hash
end

-- The hash that would make the key seen, or false if it is.
local function unseen_hash(hash)
  local is_seen, next_hash = end_of_chain(hash)
  return not is_seen and next_hash
end

local function bloom_add(hash)
  if #layers == 0 or fill >= layers[#layers].capacity then add_layer() end
  layer_add(layers[#layers], hash)
  fill = fill + 1
end

local function bloom_save()
  redis.call('HSET', P .. 'counts', 'fill', fill)
end
