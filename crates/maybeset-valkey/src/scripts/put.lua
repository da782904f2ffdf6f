-- Stores keys, and gives the answers of `set`, with '2' for a key that a claim holds. An insert stores such a
-- key, and an insert-if-absent leaves it to its holder. If there are claims and no fingerprints, it gives -2.
--
-- A commit does not look at the claims' keys. If these are its last in the shard and they all fit, it ends
-- the claim, and adds 'y' or 'n' by whether that was still there.
local INSERT, LAST_COMMIT = 'i', 'l'
local size = per_key * 12

local function set_beside_claims(room)
  load_claims()
  local free = hold(held, claims, ('1'):rep(#probes / size), fingerprints, packed_tables(), 0, '')
  save_claims()
  if not free:find('2', 1, true) then return set(strings, probes, per_key, room) end
  local keys, chosen = {}, {}
  for key = 1, #free do
    if action == INSERT or free:sub(key, key) == '1' then
      keys[#keys + 1] = key
      chosen[#keys] = probes:sub((key - 1) * size + 1, key * size)
    end
  end
  local stored, count = set(strings, table.concat(chosen), per_key, room)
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
  if claimed_until and not names_claims then return -2 end
  local answers, count = '', 0
  local room = math.max(0, math.min(#probes, limit - filled))
  if claimed_until and #fingerprints > 0 then
    answers, count = set_beside_claims(room)
  elseif #strings > 0 then
    answers, count = set(strings, probes, per_key, room)
  end
  if count > 0 then redis.call('HINCRBY', state, fill, count) end
  if action == LAST_COMMIT and #answers * size == #probes then
    load_claims()
    answers = answers .. (end_claims(holder, claim) and 'y' or 'n')
    save_claims()
  end
  return answers
end)
