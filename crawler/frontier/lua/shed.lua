#!lua flags=allow-oom
-- Drop what can be learnt again about the host ARGV[1]: the cookies that belong to no login, and
-- the fingerprints of its pages. Unless ARGV[2] is 1, a host with work keeps them. So does one whose
-- cookies take at most ARGV[3] bytes.
--include steady_clock
--include hosts

local name, cookies = ARGV[1], P .. 'cookies:' .. ARGV[1]
local is_idle = redis.call('EXISTS', P .. 'work:' .. name) == 0
if not is_idle and ARGV[2] ~= '1' then return end
local saved = redis.call('HGETALL', cookies)
if #table.concat(saved) > tonumber(ARGV[3]) then
  for i = 1, #saved, 2 do
    if string.sub(saved[i + 1], 1, 1) == '{' then redis.call('HDEL', cookies, saved[i]) end
  end
end
redis.call('DEL', P .. 'novel:' .. name)
-- Only a host without entries has an expiry. It stays while it has a delay or a back-off to keep.
local host = load_host(name)
if is_idle and host.next <= now and host.strikes == 0 and not host.cap
  and redis.call('PTTL', host.key) > 0 then
  redis.call('DEL', host.key)
end
