#!lua flags=allow-oom
-- Ends a key's lease, and says whether the key was still there. It then lasts for good, or until the
-- given time. One whose time has passed is not missed.
local key, expiry = KEYS[1], ARGV[1]
if expiry == '' then
  -- A repeat must write too, or WAIT would have nothing to wait for.
  redis.call('PEXPIRE', key, 60000)
  redis.call('PERSIST', key)
  return redis.call('EXISTS', key)
end
local has_passed = redis.call('TIME')[1] + 1 > expiry / 1000
return (redis.call('PEXPIREAT', key, expiry) == 1 or has_passed) and 1 or 0
