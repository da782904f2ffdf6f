-- wrk's requests for serve.rs. The arguments are a workload, a filter's name and a file of URLs.

local BATCH = 1000
local urls, filter, sent = {}, nil, 0

local function post(path, body, media)
  return wrk.format("POST", path, { ["Content-Type"] = media or "text/plain" }, body)
end

local function get(path, headers)
  return wrk.format("GET", path, headers)
end

-- The batch with this number, with `between` after each URL but the last.
local function batch(number, between)
  local first = number % math.floor(#urls / BATCH) * BATCH
  return table.concat(urls, between, first + 1, first + BATCH)
end

local function new_keys(number)
  local suffix = string.format("#%x\n", number)
  return batch(number, suffix) .. suffix
end

-- Makes the requests beforehand, so that wrk has only to send them.
local function cycle(count, make)
  local requests, at = {}, 0
  for number = 1, count do requests[number] = make(number) end
  return function()
    at = at % #requests + 1
    return requests[at]
  end
end

local workloads = {}

function workloads.check()
  return cycle(#urls / BATCH, function(n) return post(filter .. "/check", batch(n, "\n")) end)
end

function workloads.check_json()
  return cycle(#urls / BATCH, function(n)
    return post(filter .. "/check", '{"keys":["' .. batch(n, '","') .. '"]}', "application/json")
  end)
end

function workloads.check_one()
  local escapes = { [":"] = "%3A", ["/"] = "%2F", ["?"] = "%3F", ["="] = "%3D" }
  return cycle(100000, function(n)
    return get(filter .. "/check?key=" .. urls[n]:gsub("[:/?=]", escapes))
  end)
end

function workloads.health()
  return cycle(1, function() return get("/healthz") end)
end

-- No filter gets ever more keys: `recent` is a window, and `churn` is given the same ones.
function workloads.mixed()
  local often = {
    workloads.check(),
    workloads.check_json(),
    workloads.check_one(),
    function() return post("/filters/recent/add", new_keys(sent)) end,
    function() return post("/filters/churn/add", batch(sent % 50, "\n")) end,
    function() return post("/filters/churn/remove", batch(sent % 50, "\n")) end,
    function() return get("/healthz", { Connection = "close" }) end,
  }
  local seldom = cycle(5, function(n)
    return ({
      get("/metrics"),
      get("/filters"),
      get("/filters/churn/snapshot"),
      post(filter .. "/false-positives", batch(0, "\n")),
      post(filter .. "/check", table.concat(urls, "\n", 1, 50 * BATCH)),
    })[n]
  end)
  return function() return sent % 1000 == 0 and seldom() or often[sent % #often + 1]() end
end

local next_request

function init(arguments)
  filter = "/filters/" .. arguments[2]
  for url in io.lines(arguments[3]) do urls[#urls + 1] = url end
  next_request = workloads[arguments[1]]()
  collectgarbage()
end

function request()
  sent = sent + 1
  return next_request()
end

function done(summary)
  local failures = 0
  for _, count in pairs(summary.errors) do failures = failures + count end
  print(string.format("%d %f %d", summary.requests, summary.duration / 1e6, failures))
end
