-- A pattern's score goes up by one for a page that adds nothing, and down for one that does.
local TRAP_SCORE, SUSPECT_SCORE, FRUITFUL_CREDIT = 40, 3, 3
