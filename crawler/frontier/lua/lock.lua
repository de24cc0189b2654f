#!lua flags=allow-oom
-- Hold the lock KEYS[1] as the owner ARGV[1] for ARGV[2] ms more; 0 lets go of it.
-- Returns 0, and changes nothing, if another owner has it.
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return 1
