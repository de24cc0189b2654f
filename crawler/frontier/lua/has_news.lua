#!lua flags=no-writes
-- Whether a pass is asked for, or is due if ARGV[1] is 1.
--include clock

return redis.call('HEXISTS', P .. 'meta', 'pass_of_all') == 1
  or redis.call('ZCOUNT', P .. 'due', '-inf', ARGV[1] == '1' and now or 0) > 0
