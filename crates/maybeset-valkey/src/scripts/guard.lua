-- Does one thing for a guard, or gives nothing if the version is gone. KEYS[3] is the list of open writes.
local version, action, id = unpack(ARGV)
local writes, actions = KEYS[3], {}
if redis.call('HGET', meta, 'current') ~= version then return false end

local function own_rebuild(server)
  local rebuild = running_rebuild(server)
  return rebuild and rebuild.id == id and rebuild
end

function actions.renew(lease, server)
  local rebuild = own_rebuild(server)
  if not rebuild then return 0 end
  rebuild.expiry = now + lease
  save_rebuild(rebuild)
  return 1
end

function actions.start(lease, server, secret)
  if running_rebuild(server) then return actions.renew(lease, server) end
  redis.call('UNLINK', records)
  redis.call('HSET', meta, 'rebuild', id .. secret .. server)
  save_rebuild({ expiry = now + lease, count = 0, closed_until = 0 })
  return 1
end

-- Gives 0 if another rebuild is running by now, which needs records of its own.
function actions.record(keys)
  local rebuild = running_rebuild()
  if not rebuild then return 1 end
  if rebuild.id ~= id then return 0 end
  if rebuild.closed_until > now then return redis.error_reply('TRYAGAIN a rebuild is being finished') end
  rebuild.count = redis.call('RPUSH', records, keys)
  save_rebuild(rebuild)
  return 1
end

-- Holds new records back for a time, and gives the number that there are, or -1 if it is not running.
function actions.close(time, server)
  local rebuild = own_rebuild(server)
  if not rebuild then return -1 end
  rebuild.closed_until = now + time
  save_rebuild(rebuild)
  return rebuild.count
end

function actions.cancel()
  if id == '' or own_rebuild() then end_rebuild() end
  return 1
end

local function drop_lapsed_writes() redis.call('ZREMRANGEBYSCORE', writes, '-inf', decimal(now)) end

function actions.begin_write(lease)
  drop_lapsed_writes()
  redis.call('ZADD', writes, decimal(now + lease), id)
  redis.call('PEXPIREAT', writes, decimal(redis.call('ZRANGE', writes, -1, -1, 'WITHSCORES')[2]))
  return running_rebuild() and 1 or 0
end

function actions.end_write()
  drop_lapsed_writes()
  return redis.call('ZREM', writes, id)
end

function actions.open_writes()
  drop_lapsed_writes()
  return redis.call('ZRANGE', writes, 0, -1)
end

return actions[action](unpack(ARGV, 4))
