-- A pattern's score goes up by one for a page that adds nothing, and down for one that does.
local TRAP_SCORE, SUSPECT_SCORE, FRUITFUL_CREDIT = 40, 3, 3
-- A family of patterns with this score is parked whole, since it may have no end of them.
local HOPELESS_SCORE = 120
-- A view pattern is parked after so many views in a row, and never once it has had a real page.
local VIEW_SCORE, REAL = 3, -1

-- Those of a page's 4-byte fingerprints that its host's latest pages did not have, and the fingerprints of those.
local function new_fingerprints(name, fingerprints)
  local known, added = fingerprints ~= '' and redis.call('GET', P .. 'novel:' .. name) or '', {}
  for i = 1, #fingerprints, 4 do
    local fingerprint = string.sub(fingerprints, i, i + 3)
    if not string.find(known, fingerprint, 1, true) then added[#added + 1] = fingerprint end
  end
  return added, known
end
