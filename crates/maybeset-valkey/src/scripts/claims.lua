-- A shard's claims. The fingerprints of their keys are in tables, each marked with the *ticket* of the call
-- that took it. Ending a claim only deletes its tickets, and a table is freed once it has no live one. A
-- full table is followed by another, so no call ever moves keys. docs/format.md has the layout.
local state, held, claims, leases = unpack(KEYS, 1, 4)
local TABLE, TICKET = '<ddddd', '<c32dddd'
local SLOT_BYTES, LONGEST_STRING = 16, 512 * 1024 * 1024
local tables, next_ticket, were_claims = {}, 1, false

local function packed_tables()
  local packed = {}
  for i, t in ipairs(tables) do
    packed[i] = struct.pack(TABLE, t.offset, t.slots, t.first, t.used, t.live)
  end
  return table.concat(packed)
end

-- Ends a holder's claims up to a number, and says whether it had the one with that number.
local function end_claims(holder, last)
  local ends = redis.call('HGET', claims, holder)
  if not ends then return false end
  local ticket, newest = struct.unpack('<dd', ends)
  local had = false
  while ticket > 0 do
    local record = redis.call('HGET', claims, decimal(ticket))
    local _, number, first, count, following = struct.unpack(TICKET, record)
    if number > last then break end
    for _, t in ipairs(tables) do
      if t.first == first then t.live = t.live - count end
    end
    redis.call('HDEL', claims, decimal(ticket))
    ticket, had = following, had or number == last
  end
  if ticket > 0 then
    redis.call('HSET', claims, holder, struct.pack('<dd', ticket, newest))
  else
    redis.call('HDEL', claims, holder)
    redis.call('ZREM', leases, holder)
  end
  return had
end

-- Reads the tables, and ends the claims whose leases have run out.
local function load_claims()
  local present = redis.call('EXISTS', held, claims, leases)
  were_claims = present > 0
  if present < 3 then
    -- If one key was evicted, the claims are over, and their commits will say so.
    if were_claims then redis.call('UNLINK', held, claims, leases) end
    return
  end
  local packed, at = redis.call('HGET', claims, 'tables')
  next_ticket, at = struct.unpack('<d', packed)
  while at <= #packed do
    local t = {}
    t.offset, t.slots, t.first, t.used, t.live, at = struct.unpack(TABLE, packed, at)
    tables[#tables + 1] = t
  end
  for _, holder in ipairs(redis.call('ZRANGE', leases, '-inf', decimal(now), 'BYSCORE')) do
    end_claims(holder, math.huge)
  end
end

-- Writes the tables back. The keys expire with the last lease, so that dead holders leave nothing.
local function save_claims()
  if #tables == 0 and not were_claims then return end
  local last = redis.call('ZRANGE', leases, -1, -1, 'WITHSCORES')[2]
  if not last then
    redis.call('UNLINK', held, claims)
    redis.call('HDEL', state, 'claimed_until')
    return
  end
  for i = #tables - 1, 1, -1 do
    if tables[i].live == 0 then table.remove(tables, i) end
  end
  last = decimal(last)
  redis.call('HSET', claims, 'tables', struct.pack('<d', next_ticket) .. packed_tables())
  redis.call('HSET', state, 'claimed_until', last)
  for _, key in ipairs({ held, claims, leases }) do redis.call('PEXPIREAT', key, last) end
end

-- Sees to it that the last table stays at most half full with `count` more keys, or says `false`.
local function make_room(count)
  local last = tables[#tables]
  if last and 2 * (last.used + count) <= last.slots then return true end
  local live, taken = 0, {}
  for _, t in ipairs(tables) do
    if t.live > 0 then live, taken[#taken + 1] = live + t.live, t end
  end
  table.sort(taken, function(a, b) return a.offset < b.offset end)
  -- A claim that is alone is mostly committed before the next, so it gets no room to spare.
  local slots, offset = 2 * math.max(2 * live, live > 0 and 8 * count or count, 32), 0
  -- It takes the first gap that is large enough. The tickets that were there are all below its first.
  for _, t in ipairs(taken) do
    if offset + slots * SLOT_BYTES <= t.offset then break end
    offset = t.offset + t.slots * SLOT_BYTES
  end
  slots = math.min(slots, (LONGEST_STRING - offset) / SLOT_BYTES)
  if slots < 2 * count then return false end
  local length = offset + slots * SLOT_BYTES
  if redis.call('STRLEN', held) < length then redis.call('SETRANGE', held, decimal(length - 1), '\0') end
  for i = #tables, 1, -1 do
    if tables[i].live == 0 then table.remove(tables, i) end
  end
  tables[#tables + 1] = { offset = offset, slots = slots, first = next_ticket, used = 0, live = 0 }
  return true
end

-- Makes the next ticket live, for `count` keys that were put in the last table.
local function add_claim(holder, number, count)
  local t, ticket, oldest = tables[#tables], next_ticket, next_ticket
  t.used, t.live, next_ticket = t.used + count, t.live + count, ticket + 1
  local ends = redis.call('HGET', claims, holder)
  if ends then
    local newest
    oldest, newest = struct.unpack('<dd', ends)
    local record = redis.call('HGET', claims, decimal(newest))
    redis.call('HSET', claims, decimal(newest), record:sub(1, -9) .. struct.pack('<d', ticket))
  end
  local record = struct.pack(TICKET, holder, number, t.first, count, 0)
  redis.call('HSET', claims, decimal(ticket), record, holder, struct.pack('<dd', oldest, ticket))
end

-- Starts a holder's lease again, and says whether it has claims.
local function renew(holder, lease)
  if redis.call('HEXISTS', claims, holder) == 0 then return false end
  redis.call('ZADD', leases, decimal(now + lease), holder)
  return true
end
