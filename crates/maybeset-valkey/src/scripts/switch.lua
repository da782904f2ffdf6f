-- Makes a staged version the current one, or none if `id` is empty, and retires every other.
-- `expected` is the version to take the place of: empty for none, or * for any.
--
-- Any rebuild ends, unless `rebuild_id` is `keep`. Given a rebuild's id, it refuses unless that is running,
-- and gives -1 if it has more records than were `replayed`.
local id, expected, lengths, servers, rebuild_id, replayed = unpack(ARGV)
local current = redis.call('HGET', meta, 'current') or ''
if id ~= '' and current == id then return 1 + redis.call('HSET', meta, 'current', id) end
if expected ~= '*' and current ~= expected then return 0 end
if id ~= '' and redis.call('HEXISTS', meta, 'version:' .. id) == 0 then return 0 end
if replayed then
  local rebuild = running_rebuild()
  if not rebuild or rebuild.id ~= rebuild_id then return 0 end
  if rebuild.count ~= tonumber(replayed) then return -1 end
end
if rebuild_id ~= 'keep' then end_rebuild() end

for _, field in ipairs(redis.call('HKEYS', meta)) do
  local other = field:match('^version:(.*)')
  if other and other ~= id then
    redis.call('HSET', meta, 'retired:' .. other, redis.call('HGET', meta, field))
    redis.call('HDEL', meta, field)
  end
end
if id == '' then
  redis.call('HDEL', meta, 'current', 'lengths', 'servers')
else
  redis.call('HSET', meta, 'current', id, 'lengths', lengths, 'servers', servers)
end
redis.call('PERSIST', meta)
return 1
