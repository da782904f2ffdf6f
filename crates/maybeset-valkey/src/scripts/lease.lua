#!lua
-- Makes a key with the given command, to expire after the lease. A call that is sent again, or that
-- arrives late, must not touch a key that may be in use by then.
if redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3))
  redis.call('PEXPIRE', KEYS[1], ARGV[1])
elseif ARGV[2] == 'HSET' then
  redis.call('HSETNX', KEYS[1], ARGV[3], ARGV[4])
  redis.call('PEXPIRE', KEYS[1], ARGV[1], 'XX')
end
return 1
