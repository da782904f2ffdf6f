#!lua flags=allow-oom
-- Changes a field of the metadata if it is still as the client saw it, and gives it as it is then, or
-- nothing if the version is gone. It writes in any case, so that WAIT covers the field.
local id, field, old, new = unpack(ARGV)
local current, value = unpack(redis.call('HMGET', KEYS[1], 'current', field))
if current ~= id then return false end
if (value or '') == old then value = new end
if value then redis.call('HSET', KEYS[1], field, value) end
return value or ''
