//! `maybeset info`

use std::path::PathBuf;

use anyhow::Result;
use humantime::format_duration;
use maybeset::prelude::*;
use serde_json::Value;

use crate::messages::Overfull;
use crate::output::Output;
use crate::stored::{self, Foreign};
use crate::values::brief;

/// Up to this size the estimates come from reading the bits, and above it from the fill counter.
const SCAN_UP_TO: u64 = 256 << 20;

const EXAMPLES: &str = "\
Examples:
  maybeset info seen.mbs
  maybeset info --json seen.mbs | jq .estimated_rate
  maybeset info --format guava --keys bytes users.bin";

/// Show a filter's settings, and how full it is
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to describe
    filter: PathBuf,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    foreign: Foreign,
}

pub fn run(args: &Args) -> Result<()> {
    let filter = stored::open_as(&args.filter, &args.foreign, stored::open_for_reading)?;
    Overfull::report(&filter)?;
    let info = filter.info()?;
    let estimate =
        if info.bytes <= SCAN_UP_TO { filter.estimate() } else { filter.quick_estimate() }?;
    let mut fields = Value::from(info.to_json(estimate));
    if args.json {
        return Output::standard()?.text(format!("{fields}\n"));
    }
    for (name, length) in [("window", info.window), ("max_jump", info.max_jump), ("age", info.age)]
    {
        if let Some(length) = length {
            fields[name] = format_duration(length).to_string().into();
        }
    }
    Output::standard()?.text(table(&fields))
}

fn table(fields: &Value) -> String {
    let row = |(name, value): (&String, &Value)| {
        let text = match value {
            Value::Null => return None,
            Value::String(text) => text.clone(),
            Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
            Value::Array(list) => Vec::from_iter(list.iter().filter_map(Value::as_str)).join(","),
            _ if value.is_f64() => brief(value.as_f64()?),
            _ => value.to_string(),
        };
        Some(format!("{:22}{text}\n", name.replace('_', " ")))
    };
    fields.as_object().into_iter().flatten().filter_map(row).collect()
}
