//! `maybeset info`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use humantime::{format_duration, format_rfc3339_millis};
use maybeset::prelude::*;
use serde_json::{Value, json};

use crate::messages::{self, Overfull};
use crate::output::Output;
use crate::values::brief;

/// Up to this size the estimates come from reading the bits, and above it from the fill counter.
const SCAN_UP_TO: u64 = 256 << 20;

const EXAMPLES: &str = "\
Examples:
  maybeset info seen.mbs
  maybeset info --json seen.mbs | jq .estimated_rate";

/// Show a filter's settings, and how full it is
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The filter to describe
    filter: PathBuf,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let filter = messages::open_for_reading(&args.filter)?;
    Overfull::report(&filter)?;
    let info = filter.info()?;
    let estimate =
        if info.bytes <= SCAN_UP_TO { filter.estimate() } else { filter.quick_estimate() }?;
    let mut fields = json!({
        "kind": info.kind.name(),
        "keys": info.keys.to_string(),
        "match": info.match_rule.to_string(),
        "capacity": info.capacity,
        "rate": info.rate,
        "estimated_keys": estimate.keys.round() as u64,
        "estimated_rate": estimate.rate,
        "overfull": info.overfull,
        "bytes": info.bytes,
        "layers": info.layers,
        "hash": info.hash,
        "seed": info.seed,
        "format": info.format,
        // As text, since many readers of JSON round large integers.
        "version": info.version.map(|version| format!("{version:016x}")),
        "may_have_lost_writes": info.may_have_lost_writes,
    });
    let time = info.time.map(|time| format_rfc3339_millis(time).to_string());
    let length = |length: Duration| {
        if args.json {
            json!(length.as_secs_f64())
        } else {
            json!(format_duration(length).to_string())
        }
    };
    let own_fields = [
        ("phrase_length", info.phrase_length.map(Value::from)),
        ("counter_bits", info.counter_bits.map(Value::from)),
        ("stuck_counters", info.stuck_counters.map(Value::from)),
        ("fingerprint_bits", info.fingerprint_bits.map(Value::from)),
        ("window", info.window.map(length)),
        ("time", time.map(Value::from)),
        ("max_jump", info.max_jump.map(length)),
    ];
    for (name, value) in own_fields {
        if let Some(value) = value {
            fields[name] = value;
        }
    }
    Output::standard()?.text(if args.json { format!("{fields}\n") } else { table(&fields) })
}

fn table(fields: &Value) -> String {
    let row = |(name, value): (&String, &Value)| {
        let text = match value {
            Value::Null => return None,
            Value::String(text) => text.clone(),
            Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
            _ if value.is_f64() => brief(value.as_f64()?),
            _ => value.to_string(),
        };
        Some(format!("{:22}{text}\n", name.replace('_', " ")))
    };
    fields.as_object().into_iter().flatten().filter_map(row).collect()
}
