#!lua flags=allow-oom
-- Changes the lengths of the entries, if the version and they are still as the client saw them.
local id, old, new = unpack(ARGV)
local found = redis.call('HMGET', KEYS[1], 'current', 'lengths')
if found[1] == id and found[2] == old then redis.call('HSET', KEYS[1], 'lengths', new) end
return 1
