-- A seed's JSON ends with its tag and its URL. Seeds with equal options share all that comes before,
-- as a field of a hash: such a seed is kept as MARK, the field's name, and the end of its JSON.
local MARK, NAME_LENGTH = '\1', 12

local function share_options(key, seed)
  local options, url = string.match(seed, '^(.*)("tag":.*)$')
  if not options then options, url = string.match(seed, '^(.*)("url":.*)$') end
  if not options or #options <= NAME_LENGTH then return seed end
  local name = string.sub(redis.sha1hex(options), 1, NAME_LENGTH)
  redis.call('HSETNX', key, name, options)
  return MARK .. name .. url
end

local function with_options(key, kept)
  if not kept or string.sub(kept, 1, 1) ~= MARK then return kept end
  local options = redis.call('HGET', key, string.sub(kept, 2, NAME_LENGTH + 1))
  return options and options .. string.sub(kept, NAME_LENGTH + 2) or kept
end
