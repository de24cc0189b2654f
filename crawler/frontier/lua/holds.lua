-- What a person has paused or dropped. `holds` maps the label of each to "seed ID", "host NAME" or
-- "text TEXT", and its entries are parked under that label. steer.lua writes it.

local holds = redis.call('HGETALL', P .. 'holds')

-- A drop goes before a pause. A job's entry is not parked: its worker fails it, with the cause.
local function hold_on(name, entry)
  local seed, url = string.match(entry, '^%S+ (%S*) %S* %S* %["([^"]*)')
  if string.sub(seed, 1, 1) == '~' then return end
  local server = string.gsub(string.gsub(name, '^%a+://', ''), '^www%.', '')
  local hostname = string.gsub(server, ':%d+$', '')
  local found
  for i = 1, #holds, 2 do
    local kind, what = string.match(holds[i + 1], '^(%S+) (.*)$')
    if kind == 'seed' and what == seed or kind == 'host' and (what == server or what == hostname)
      or kind == 'text' and seed ~= '' and string.find(url, what, 1, true) then
      if not is_pause(holds[i]) then return holds[i] end
      found = holds[i]
    end
  end
  return found
end
