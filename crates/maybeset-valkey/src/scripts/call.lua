-- What a call that stores or claims keys in a shard's last layer starts with. KEYS are the shard's state,
-- the keys of its claims if it `names_claims`, and some strings of that layer. The module takes the same.
local packed, probes, layers, fill, receipt = unpack(ARGV)
local action, names_claims, per_key, limit, number, claim, lease, holder, rest =
  struct.unpack('<c1BBddddc32', packed)
local fingerprints = packed:sub(rest)
names_claims = names_claims == 1
local strings = { unpack(KEYS, names_claims and 5 or 2) }
local KEEP_RECEIPTS = 1200000 -- milliseconds: twice the longest that a client may retry

-- Gives the answers that `work` gave when the call first came, or 0 if the layers are not as the client
-- saw them, or -1 if a string is missing. `work` is told the layer's fill, and when the claims end. If it
-- gives a number, it has done nothing.
local function once(work)
  local found = redis.call('HMGET', state, 'layers', fill, receipt, 'claimed_until')
  if found[3] then
    local _, last, at = struct.unpack('<dd', found[3])
    if last > number then return 0 end
    if last == number then
      -- It writes all the same, as WAIT would otherwise have nothing to wait for.
      redis.call('HSET', state, receipt, found[3])
      return found[3]:sub(at)
    end
  end
  if found[1] ~= layers then return 0 end
  if #strings > 0 and redis.call('EXISTS', unpack(strings)) < #strings then return -1 end
  local answers = work(tonumber(found[2] or 0), tonumber(found[4]))
  if type(answers) == 'number' then return answers end

  -- Each new client clears up after a few that have gone.
  if redis.call('HSET', state, receipt, struct.pack('<dd', now / 1000, number) .. answers) == 1 then
    local sample = redis.call('HRANDFIELD', state, 8, 'WITHVALUES')
    for i = 1, #sample, 2 do
      local is_receipt = sample[i]:sub(1, 8) == 'receipt:'
      if is_receipt and struct.unpack('<d', sample[i + 1]) * 1000 < now - KEEP_RECEIPTS then
        redis.call('HDEL', state, sample[i])
      end
    end
  end
  return answers
end
