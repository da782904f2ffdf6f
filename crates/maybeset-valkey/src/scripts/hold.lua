-- Looks in the tables for each key whose answer so far is '1'. That becomes '0' if `holder` holds the key,
-- and '2' if another does. Otherwise the key is put in the last table under `ticket`, unless that is 0, and
-- is counted. This is the module's `hold` for a server without it.
local function hold(held, claims, so_far, fingerprints, tables, ticket, holder, try_module)
  if #tables == 0 then return so_far, 0 end
  local call, read, format = redis.call, struct.unpack, string.format
  if try_module then
    local reply =
      redis.pcall('MAYBESET.HOLD', held, claims, so_far, fingerprints, tables, format('%d', ticket), holder)
    if reply[1] then return reply[1], reply[2] end
  end
  local newest_first = {}
  for at = #tables - 39, 1, -40 do newest_first[#newest_first + 1] = { read('<ddd', tables, at) } end

  -- The place of the fingerprint in a table and its ticket, or else the place that it would take. One read
  -- of four slots nearly always reaches that.
  local function search(t, fingerprint, hash)
    local offset, slots, first = t[1], t[2], t[3]
    local slot = hash % slots
    for _ = 1, slots do
      local start, run = offset + slot * 16, math.min(4, slots - slot)
      local bytes = call('GETRANGE', held, format('%d', start), format('%d', start + run * 16 - 1))
      for at = 1, run * 16, 16 do
        local found = read('<I6', bytes, at + 10)
        if found < first then return start + at - 1 end
        if bytes:sub(at, at + 9) == fingerprint then return start + at - 1, found end
      end
      slot = (slot + run) % slots
    end
    error('a table of claims is full')
  end

  local answers, count, mark, of_ticket = {}, 0, struct.pack('<I6', ticket), { [ticket] = '0' }
  for key = 1, #so_far do
    local answer = so_far:sub(key, key)
    if answer == '1' then
      local fingerprint = fingerprints:sub(key * 10 - 9, key * 10)
      local hash = read('<I', fingerprint)
      -- A key is taken again only once its ticket has ended, so the newest entry decides.
      local place, found = search(newest_first[1], fingerprint, hash)
      for i = 2, #newest_first do
        if found then break end
        found = select(2, search(newest_first[i], fingerprint, hash))
      end
      if found and not of_ticket[found] then
        local record = call('HGET', claims, format('%d', found))
        of_ticket[found] = not record and '1' or record:sub(1, 32) == holder and '0' or '2'
      end
      answer = found and of_ticket[found] or '1'
      if answer == '1' and ticket > 0 then
        call('SETRANGE', held, format('%d', place), fingerprint .. mark)
        count = count + 1
      end
    end
    answers[key] = answer
  end
  return table.concat(answers), count
end
