-- Stores keys in a shard's last layer. KEYS are its state and some strings of that layer.
-- Gives the answers of `set`, or 0 if the layers are not as the client saw them, or -1 if a string
-- is missing.
local state, strings = KEYS[1], { unpack(KEYS, 2) }
local layers, fill, limit, receipt, number, per_key, try_module, probes = unpack(ARGV)
local KEEP_RECEIPTS = 1200 -- seconds: twice the longest that a client may retry
number = tonumber(number)
local now = tonumber(redis.call('TIME')[1])
local found = redis.call('HMGET', state, 'layers', fill, receipt)

-- A call that is sent again gets its first answers. It writes all the same, as WAIT would
-- otherwise have nothing to wait for.
if found[3] then
  local _, last, at = struct.unpack('<dd', found[3])
  if last > number then return 0 end
  if last == number then
    redis.call('HSET', state, receipt, found[3])
    return found[3]:sub(at)
  end
end
if found[1] ~= layers then return 0 end

local answers = ''
if #strings > 0 then
  if redis.call('EXISTS', unpack(strings)) < #strings then return -1 end
  local room = math.max(0, math.min(#probes, tonumber(limit) - tonumber(found[2] or 0)))
  local count
  answers, count = set(strings, probes, tonumber(per_key), room, try_module == '1')
  if count > 0 then redis.call('HINCRBY', state, fill, count) end
end

-- Each new client clears up after a few that have gone.
if redis.call('HSET', state, receipt, struct.pack('<dd', now, number) .. answers) == 1 then
  local sample = redis.call('HRANDFIELD', state, 8, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if sample[i]:sub(1, 8) == 'receipt:' and struct.unpack('<d', sample[i + 1]) < now - KEEP_RECEIPTS then
      redis.call('HDEL', state, sample[i])
    end
  end
end
return answers
