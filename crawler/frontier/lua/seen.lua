#!lua
-- Test the hash in ARGV[3] and add it, in one step. Returns 1 if it was there.
local P = KEYS[1]
--include bloom

if bloom_holds(ARGV[3]) then return 1 end
bloom_add(ARGV[3])
bloom_save()
return 0
