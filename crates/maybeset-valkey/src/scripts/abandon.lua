#!lua flags=allow-oom
-- Retires a staged version so that it can never become current, unless it is so already.
local meta, id = KEYS[1], ARGV[1]
if redis.call('HGET', meta, 'current') == id then return 0 end
local record = redis.call('HGET', meta, 'version:' .. id)
if record then
  redis.call('HSET', meta, 'retired:' .. id, record)
  redis.call('HDEL', meta, 'version:' .. id)
end
return 1
