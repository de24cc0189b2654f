#!lua
-- Make the hashes from ARGV[3] on count as seen. Returns how many did already.
local P = KEYS[1]
--include bloom

local seen = 0
for i = 3, #ARGV do
  local next_hash = unseen_hash(ARGV[i])
  if next_hash then bloom_add(next_hash) else seen = seen + 1 end
end
if seen < #ARGV - 2 then bloom_save() end
return seen
