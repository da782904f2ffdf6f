-- Stores keys, and gives the answers of `set`, with '2' for a key that a claim holds. An `insert` stores such
-- a key, and `if_absent` leaves it to its holder. If there are claims and no fingerprints, it gives -2.
--
-- A `commit` does not look at the claims' keys. If these are its last in the shard and they all fit, it ends
-- the claim, and adds 'y' or 'n' by whether that was still there.
local how, holder, claim, is_last = unpack(ARGV, 10)
local size = per_key * 12

local function set_beside_claims(room)
  load_claims()
  local free = hold(held, claims, ('1'):rep(#probes / size), fingerprints, packed_tables(), 0, '', try_module)
  save_claims()
  if not free:find('2', 1, true) then return set(strings, probes, per_key, room, try_module) end
  local keys, chosen = {}, {}
  for key = 1, #free do
    if how == 'insert' or free:sub(key, key) == '1' then
      keys[#keys + 1] = key
      chosen[#keys] = probes:sub((key - 1) * size + 1, key * size)
    end
  end
  local stored, count = set(strings, table.concat(chosen), per_key, room, try_module)
  local answers = {}
  for key = 1, (keys[#stored + 1] or #free + 1) - 1 do answers[key] = free:sub(key, key) end
  for i = 1, #stored do
    if answers[keys[i]] == '1' then answers[keys[i]] = stored:sub(i, i) end
  end
  return table.concat(answers), count
end

return once(function(filled, claimed_until)
  if claimed_until and claimed_until <= now then
    redis.call('HDEL', state, 'claimed_until')
    claimed_until = nil
  end
  if claimed_until and not fingerprints then return -2 end
  local answers, count = '', 0
  local room = math.max(0, math.min(#probes, tonumber(limit) - filled))
  if #strings > 0 and claimed_until and how ~= 'commit' then
    answers, count = set_beside_claims(room)
  elseif #strings > 0 then
    answers, count = set(strings, probes, per_key, room, try_module)
  end
  if count > 0 then redis.call('HINCRBY', state, fill, count) end
  if is_last == '1' and #answers * size == #probes then
    load_claims()
    answers = answers .. (end_claims(holder, tonumber(claim)) and 'y' or 'n')
    save_claims()
  end
  return answers
end)
