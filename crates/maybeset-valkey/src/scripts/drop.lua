#!lua flags=allow-oom
-- Deletes a shard's state, claims and strings, unless it has gained a layer that they do not include.
local layers = redis.call('HGET', KEYS[1], 'layers')
if layers and layers ~= ARGV[1] then return 0 end
for _, key in ipairs(KEYS) do redis.call('UNLINK', key) end
return 1
