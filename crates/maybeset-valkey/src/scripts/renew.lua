-- Starts the lease of each holder again, or with a lease of 0 releases it. It answers '1' or '0' for each
-- by whether it has claims in the shard then.
local lease, answers = ARGV[1], {}
load_claims()
for i = 2, #ARGV do
  if lease == '0' then end_claims(ARGV[i], math.huge) end
  answers[i - 1] = renew(ARGV[i], lease) and '1' or '0'
end
save_claims()
return table.concat(answers)
