#!lua
-- Adds an empty layer to a shard, unless its layers have changed. KEYS are its state and the new
-- strings. The arguments after these five are the fills of the layers that have expired.
local old, new, length, last_length, expiry = unpack(ARGV, 1, 5)
if redis.call('HGET', KEYS[1], 'layers') ~= old then return 0 end
for i = 2, #KEYS do
  redis.call('SETRANGE', KEYS[i], (i < #KEYS and length or last_length) - 1, '\0')
  if expiry ~= '' then redis.call('PEXPIREAT', KEYS[i], expiry) end
end
redis.call('HSET', KEYS[1], 'layers', new)
for i = 6, #ARGV do redis.call('HDEL', KEYS[1], ARGV[i]) end
return 1
