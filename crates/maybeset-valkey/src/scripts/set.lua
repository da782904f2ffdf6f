-- Stores keys of `per_key` packed probes in the strings, in order, and answers '1' or '0' for each by
-- whether it was new. Once `room` have been, it stops before the next that would be. It also gives
-- their count. This is the core's kernel for a server without the module.
local function set(strings, probes, per_key, room)
  local call, read, write, format = redis.call, struct.unpack, struct.pack, string.format
  local BLOCK = '<IIIIIIIIIIIIIIII'

  -- Lua's numbers hold 32 bits of a lane. Arithmetic is faster than calls of the bit library.
  local function lane(low, high, byte)
    byte = byte % 64
    local bit = 2 ^ (31 - byte % 32)
    if byte < 32 then
      if high % (bit + bit) < bit then high = high + bit end
    elseif low % (bit + bit) < bit then
      low = low + bit
    end
    return low, high
  end

  local answers, count, at = {}, 0, 1
  for key = 1, #probes / 12 / per_key do
    local answer = '0'
    for _ = 1, per_key do
      local address, a, b, c, d, e, f, g, h
      address, a, b, c, d, e, f, g, h, at = read('<IBBBBBBBB', probes, at)
      local block = address % 131072
      local name, first = strings[(address - block) / 131072 + 1], format('%d', block * 64)
      local old = call('GETRANGE', name, first, format('%d', block * 64 + 63))
      local a0, a1, b0, b1, c0, c1, d0, d1, e0, e1, f0, f1, g0, g1, h0, h1 = read(BLOCK, old)
      a0, a1 = lane(a0, a1, a)
      b0, b1 = lane(b0, b1, b)
      c0, c1 = lane(c0, c1, c)
      d0, d1 = lane(d0, d1, d)
      e0, e1 = lane(e0, e1, e)
      f0, f1 = lane(f0, f1, f)
      g0, g1 = lane(g0, g1, g)
      h0, h1 = lane(h0, h1, h)
      local new = write(BLOCK, a0, a1, b0, b1, c0, c1, d0, d1, e0, e1, f0, f1, g0, g1, h0, h1)
      if new ~= old then
        if count == room then return table.concat(answers), count end
        call('SETRANGE', name, first, new)
        answer = '1'
      end
    end
    answers[key] = answer
    if answer == '1' then count = count + 1 end
  end
  return table.concat(answers), count
end
