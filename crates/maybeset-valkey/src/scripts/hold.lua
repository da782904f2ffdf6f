-- Looks in the tables for each key whose answer so far is '1'. That becomes '0' if `holder` holds the key,
-- and '2' if another does. Otherwise the key is put in the last table under `ticket`, unless that is 0, and
-- is counted. This is the module's `hold` for a server without it.
local function hold(held, claims, so_far, fingerprints, tables, ticket, holder)
  if #tables == 0 then return so_far, 0 end
  local call, read, format = redis.call, struct.unpack, string.format

  -- A command costs as much as copying dozens of slots, so a small table is read and written whole.
  local newest_first = {}
  for at = #tables - 39, 1, -40 do
    local t = { taken = {} }
    t.offset, t.slots, t.first = read('<ddd', tables, at)
    if t.slots <= 16 * #so_far then
      t.bytes = call('GETRANGE', held, format('%d', t.offset), format('%d', t.offset + t.slots * 16 - 1))
    end
    newest_first[#newest_first + 1] = t
  end

  -- The fingerprint's slot in a table and its ticket, or else the slot that it would take.
  local function search(t, fingerprint, hash)
    local slots, first, taken = t.slots, t.first, t.taken
    local slot = hash % slots
    for _ = 1, slots do
      local bytes, from = t.bytes, slot * 16 + 1
      if not bytes then
        local start, run = t.offset + slot * 16, math.min(4, slots - slot)
        bytes, from = call('GETRANGE', held, format('%d', start), format('%d', start + run * 16 - 1)), 1
      end
      for at = from, #bytes, 16 do
        if taken[slot] == fingerprint then return slot, ticket end
        if not taken[slot] then
          local found = read('<I6', bytes, at + 10)
          if found < first then return slot end
          if bytes:sub(at, at + 9) == fingerprint then return slot, found end
        end
        slot = slot + 1
      end
      slot = slot % slots
    end
    error('a table of claims is full')
  end

  local newest, answers, places, of_ticket = newest_first[1], {}, {}, { [ticket] = '0' }
  for key = 1, #so_far do
    local answer = so_far:sub(key, key)
    if answer == '1' then
      local hash, fingerprint = read('<I', fingerprints, key * 10 - 9), fingerprints:sub(key * 10 - 9, key * 10)
      -- A key is taken again only once its ticket has ended, so the newest entry decides.
      local slot, found = search(newest, fingerprint, hash)
      for i = 2, #newest_first do
        if found then break end
        found = select(2, search(newest_first[i], fingerprint, hash))
      end
      if found and not of_ticket[found] then
        local record = call('HGET', claims, format('%d', found))
        of_ticket[found] = not record and '1' or record:sub(1, 32) == holder and '0' or '2'
      end
      answer = found and of_ticket[found] or '1'
      if answer == '1' and ticket > 0 then newest.taken[slot], places[#places + 1] = fingerprint, slot end
    end
    answers[key] = answer
  end

  local mark, taken, bytes = struct.pack('<I6', ticket), newest.taken, newest.bytes
  if bytes and newest.slots <= 16 * #places then
    local parts, from = {}, 1
    for slot = 0, newest.slots - 1 do
      if taken[slot] then
        local n = #parts
        parts[n + 1], parts[n + 2], parts[n + 3] = bytes:sub(from, slot * 16), taken[slot], mark
        from = slot * 16 + 17
      end
    end
    call('SETRANGE', held, format('%d', newest.offset), table.concat(parts))
  else
    for _, slot in ipairs(places) do
      call('SETRANGE', held, format('%d', newest.offset + slot * 16), taken[slot] .. mark)
    end
  end
  return table.concat(answers), #places
end
