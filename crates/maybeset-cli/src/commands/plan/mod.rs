//! `maybeset plan`

mod report;

use std::time::Duration;

use anyhow::{Result, ensure};
use maybeset::prelude::*;
use maybeset::{Needs, Plan};

use crate::output::Output;
use crate::values;
use report::Report;

const EXAMPLES: &str = "\
Give two of --capacity, --rate and --memory to get the third. One is enough if the rate may be 1e-6.

Examples:
  maybeset plan --capacity 1M --rate 1%
  maybeset plan --memory 1GiB --rate 1e-4 --deletes
  maybeset plan --capacity 50M --memory 100MB --json | jq .kinds.bloom.rate";

/// Work out a filter's size, rate or capacity, and which kind to use
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The distinct keys that you expect: 1000000, 1e6 or 1M. With --expiry, those in that time
    #[arg(long, value_name = "N", value_parser = values::count, allow_hyphen_values = true)]
    capacity: Option<u64>,

    /// The chance that an absent key is taken for a stored one: 0.01, 1e-2 or 1%
    #[arg(long, value_name = "P", value_parser = values::rate, allow_hyphen_values = true)]
    rate: Option<f64>,

    /// The most that the filter may take: 4096, 100MB or 1.5GiB
    #[arg(long, value_name = "SIZE", value_parser = values::size, allow_hyphen_values = true)]
    memory: Option<u64>,

    /// Make room for this many times the keys
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    headroom: Option<f64>,

    /// How keys are compared: exact, text, url, crawl, domain, url-prefix, phrase, near or ngram. The last
    /// five take more bits. Under near the keys are texts, and under ngram they are n-grams
    #[arg(long = "match", value_name = "RULE")]
    match_rule: Option<MatchRule>,

    /// Phrases are matched loosely, which takes a bit more
    #[arg(long)]
    loose: bool,

    /// The words in an n-gram, under near or ngram
    #[arg(long, value_name = "N")]
    ngram: Option<u32>,

    /// Under ngram, the share of a text's n-grams that must be held, which takes fewer bits
    #[arg(long, value_name = "SHARE")]
    overlap: Option<f64>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    needs: NeedFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What the filter must do")]
struct NeedFlags {
    /// Keys will be removed
    #[arg(long)]
    deletes: bool,

    /// The number of keys is not known, and any --capacity is a guess
    #[arg(long)]
    unknown_count: bool,

    /// Keys should be forgotten after this long: 30s, 10m, 12h or 7d
    #[arg(long, value_name = "TIME", value_parser = values::duration, allow_hyphen_values = true)]
    expiry: Option<Duration>,

    /// The keys are all at hand, and will not change
    #[arg(long)]
    fixed_list: bool,

    /// Strangers choose the keys
    #[arg(long)]
    untrusted_keys: bool,
}

impl NeedFlags {
    fn needs(&self) -> Needs {
        let mut needs = Needs::new();
        needs = if self.deletes { needs.deletes() } else { needs };
        needs = if self.unknown_count { needs.unknown_count() } else { needs };
        needs = if self.fixed_list { needs.fixed_list() } else { needs };
        needs = if self.untrusted_keys { needs.untrusted_keys() } else { needs };
        if let Some(time) = self.expiry { needs.expiry(time) } else { needs }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut options = Options::new();
    (options.capacity, options.headroom) = (args.capacity, args.headroom);
    (options.rate, options.match_rule) = (args.rate, args.match_rule);
    options.loose = args.loose.then_some(true);
    (options.ngram, options.overlap) = (args.ngram, args.overlap);
    options.validate()?;
    let advice = args.needs.needs().recommend(&options)?;
    ensure!(
        args.capacity.is_some() || args.memory.is_some() || advice.kind.grows(),
        "give --capacity (a rough one will do) or --memory, or ask for a filter that grows with \
         --unknown-count"
    );
    let plan = |options: &Options, kind: Kind| {
        // The forecasts are for a filter in a file.
        let mut advice = advice.clone();
        (advice.kind, advice.options) =
            (kind, options.clone().kind(kind).when_full(kind.when_full()));
        advice.plan(args.memory)
    };
    let chosen = plan(&advice.options, advice.kind)?;
    // The other kinds are compared at the count that a growing one starts with.
    let options =
        if args.memory.is_none() { options.capacity(chosen.expected_keys) } else { options };
    let kinds = Kind::ALL.iter().map(|&kind| (kind, plan(&options, kind))).collect();
    let report = Report { command: command(args, &chosen), reason: advice.reason, chosen, kinds };
    Output::standard()?.text(if args.json { format!("{}\n", report.json()) } else { report.text() })
}

/// The command that makes the planned filter.
fn command(args: &Args, plan: &Plan) -> String {
    let mut words = vec![match (args.needs.expiry, plan.kind) {
        (Some(time), _) => {
            let time = humantime::format_duration(time).to_string().replace(' ', "");
            format!("dedup --state filter.mbs --window {time}")
        }
        (None, kind) => format!("build filter.mbs --kind {kind}"),
    }];
    words.extend((plan.kind != Kind::Static).then(|| format!("--capacity {}", plan.capacity)));
    words.push(format!("--rate {:?}", plan.rate));
    words.extend(args.match_rule.map(|rule| format!("--match {rule}")));
    words.extend(args.loose.then(|| "--loose".into()));
    words.extend(args.ngram.map(|words| format!("--ngram {words}")));
    words.extend(args.overlap.map(|share| format!("--overlap {share}")));
    words.extend(args.needs.untrusted_keys.then(|| "--keyed".into()));
    format!("maybeset {} keys.txt", words.join(" "))
}
