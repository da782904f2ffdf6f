-- Stores keys, and gives the answers of `set`, with '2' for a new key that a claim holds. If there are
-- claims and no fingerprints, it gives -2.
--
-- Given a holder, it commits that holder's claim instead. If these are the claim's last keys in the shard
-- and they all fit, it ends the claim, and adds 'y' or 'n' by whether that was still there.
local holder, claim, is_last = unpack(ARGV, 10)
return once(function(filled, claimed_until)
  if claimed_until and claimed_until <= now then
    redis.call('HDEL', state, 'claimed_until')
    claimed_until = nil
  end
  if claimed_until and not fingerprints then return -2 end
  local answers, count = '', 0
  if #strings > 0 then
    local room = math.max(0, math.min(#probes, tonumber(limit) - filled))
    answers, count = set(strings, probes, per_key, room, try_module)
    if count > 0 then redis.call('HINCRBY', state, fill, count) end
  end
  if is_last == '1' and #answers * per_key * 12 == #probes then
    load_claims()
    answers = answers .. (end_claims(holder, tonumber(claim)) and 'y' or 'n')
    save_claims()
  elseif claimed_until and not holder and count > 0 then
    load_claims()
    answers = hold(held, claims, answers, fingerprints, packed_tables(), 0, '', try_module)
    save_claims()
  end
  return answers
end)
