-- The rebuild that is running, if one is. KEYS are the metadata and the list of the rebuild's records.
local meta, records = KEYS[1], KEYS[2]
local PROGRESS = '<ddd'

local function end_rebuild()
  redis.call('HDEL', meta, 'rebuild', 'rebuild_progress')
  redis.call('UNLINK', records)
end

local function save_rebuild(rebuild)
  local progress = struct.pack(PROGRESS, rebuild.expiry, rebuild.count, rebuild.closed_until)
  redis.call('HSET', meta, 'rebuild_progress', progress)
  redis.call('PEXPIREAT', records, decimal(rebuild.expiry))
end

-- One has ended if its lease has run out or records are missing, or if `server` is given and is not the one
-- on which it started.
local function running_rebuild(server)
  local field, progress = unpack(redis.call('HMGET', meta, 'rebuild', 'rebuild_progress'))
  if not field then return end
  local rebuild = { id = field:sub(1, 32) }
  rebuild.expiry, rebuild.count, rebuild.closed_until = struct.unpack(PROGRESS, progress)
  local is_whole = redis.call('LLEN', records) == rebuild.count
  if rebuild.expiry > now and is_whole and (not server or field:sub(49) == server) then return rebuild end
  end_rebuild()
end
