-- A pattern's score goes up by one for a page that adds nothing, and down for one that does.
local TRAP_SCORE, SUSPECT_SCORE, FRUITFUL_CREDIT = 40, 3, 3
-- A family of patterns with this score is parked whole, since it may have no end of them.
local HOPELESS_SCORE = 120
-- A view pattern is parked after so many views in a row, and never once it has had a real page.
local VIEW_SCORE, REAL = 3, -1

-- Those of a page's 4-byte marks that its host's latest pages did not have, and the marks of those.
local function new_marks(name, marks)
  local known, added = marks ~= '' and redis.call('GET', P .. 'novel:' .. name) or '', {}
  for i = 1, #marks, 4 do
    local mark = string.sub(marks, i, i + 3)
    if not string.find(known, mark, 1, true) then added[#added + 1] = mark end
  end
  return added, known
end
