#!lua
-- Score a view pattern by one of its pages. After the filter's two, ARGV has its host, the pattern's
-- id and text, a verdict of policy/views.py, the page's fingerprints and how many must be new, and the
-- hashes of its plain links. This runs before those are admitted, and before judge.lua.
--include steady_clock
--include bloom
--include hosts
--include shelves
--include barren
--include release

local name, label, text, verdict, fingerprints, needed = unpack(ARGV, 3)
local barren = P .. 'barren:' .. name
local score = tonumber(redis.call('HGET', barren, label) or 0)

-- The verdicts that depend on the fingerprints: what each comes to if they are new, and if not.
local either = ({
  view_or_real = {'real', 'view'},
  view_if_barren = {'leads_on', 'view'},
  real_if_fruitful = {'real', 'leads_on'},
})[verdict]
if either then verdict = either[#new_fingerprints(name, fingerprints) >= tonumber(needed) and 1 or 2] end

-- The crawl needs a view that leads to a page which it does not have.
for i = 9, #ARGV do
  if verdict ~= 'real' and unseen_hash(ARGV[i]) then verdict = 'leads_on' end
end

local points = ({view = 1, sure_view = 2})[verdict]
if points and score ~= REAL then
  -- From VIEW_SCORE on, claim.lua counts.
  if score < VIEW_SCORE and redis.call('HINCRBY', barren, label, points) >= VIEW_SCORE then
    redis.call('HSET', P .. 'patterns', label, text)
  end
  return
end
if verdict == 'real' then
  redis.call('HSET', barren, label, REAL)
elseif score > 0 then
  redis.call('HDEL', barren, label)
end
-- Each link that this releases comes here in its turn, and releases more.
release(label, true)
