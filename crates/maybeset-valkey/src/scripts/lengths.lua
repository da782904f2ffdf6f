#!lua flags=allow-oom
-- Changes the lengths of the entries if they are still as the client saw them, and gives them as they
-- are then, or nothing if the version is gone. It writes in any case, so that WAIT covers them.
local id, old, new = unpack(ARGV)
local found = redis.call('HMGET', KEYS[1], 'current', 'lengths')
if found[1] ~= id or not found[2] then return false end
local lengths = found[2] == old and new or found[2]
redis.call('HSET', KEYS[1], 'lengths', lengths)
return lengths
