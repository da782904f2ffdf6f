-- The server's time, in milliseconds since 1970.
local now = redis.call('TIME')
now = now[1] * 1000 + math.floor(now[2] / 1000)

-- Lua's own text for a large number has an exponent.
local function decimal(number) return string.format('%d', number) end
