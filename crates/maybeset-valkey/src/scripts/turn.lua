#!lua flags=allow-oom
-- Gives a client the turn to store texts for so many milliseconds, and answers 1, unless another has it. With 0
-- milliseconds, it ends that client's turn.
local turn, client, millis = KEYS[1], ARGV[1], ARGV[2]
if (redis.call('GET', turn) or client) ~= client then return 0 end
if millis == '0' then
  redis.call('DEL', turn)
else
  redis.call('SET', turn, client, 'PX', millis)
end
return 1
