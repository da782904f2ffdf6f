-- Holds the keys that are neither in the layer nor held, and starts the holder's lease again. It gives the
-- answers of `hold`, or -3 if the shard can hold no more.

-- Answers '1' for each key that the layer lacks, and otherwise '0'.
local function absent()
  local call, read, byte, format = redis.call, struct.unpack, string.byte, string.format
  local function passes(at)
    local address = read('<I', probes, at)
    local block = address % 131072
    local name = strings[(address - block) / 131072 + 1]
    local bits = call('GETRANGE', name, format('%d', block * 64), format('%d', block * 64 + 63))
    for lane = 0, 7 do
      local index = 63 - byte(probes, at + 4 + lane) % 64
      local bit = 2 ^ (index % 8)
      if byte(bits, lane * 8 + (index - index % 8) / 8 + 1) % (bit + bit) < bit then return false end
    end
    return true
  end
  local answers = {}
  for key = 1, #probes / 12 / per_key do
    local at, stop = (key - 1) * per_key * 12 + 1, key * per_key * 12
    while at < stop and passes(at) do at = at + 12 end
    answers[key] = at < stop and '1' or '0'
  end
  return table.concat(answers)
end

return once(function()
  local answers = #strings > 0 and absent() or ''
  load_claims()
  if answers:find('1', 1, true) then
    if not make_room(#answers) then
      save_claims()
      return -3
    end
    local count
    answers, count = hold(held, claims, answers, fingerprints, packed_tables(), next_ticket, holder)
    if count > 0 then add_claim(holder, claim, count) end
  end
  renew(holder, lease)
  save_claims()
  return answers
end)
