//! Each filter's fill, and its rate three ways: by the model, by a sample, and by clients' reports.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use maybeset::prelude::*;

use super::Exposition;
use crate::name::Name;
use crate::refusal::{Code, Result};
use crate::routes::trust::Trust;
use crate::served::{Served, Standing};
use crate::service::Service;

/// The random keys that a scrape asks of one filter, and of all together.
const SAMPLE: usize = 1 << 16;
const ALL_SAMPLES: usize = 1 << 20;

/// A sample serves for this long, unless the filter changes.
const SAMPLE_LIFE: Duration = Duration::from_secs(10);

/// What has been asked of a filter since it was opened.
#[derive(Default)]
pub struct Usage {
    pub checked: AtomicU64,
    pub added: AtomicU64,
    pub removed: AtomicU64,
    sample: Mutex<Option<Sample>>,
}

#[derive(Clone, Copy)]
struct Sample {
    keys: usize,
    hits: usize,
    version: Option<u64>,
    taken: Instant,
}

/// Asks for keys that nobody can have added, each valid under every match rule.
fn sample(served: &Served, standing: &Standing, keys: usize) -> Result<Sample> {
    let mut last = served.usage.sample.lock().unwrap_or_else(PoisonError::into_inner);
    let version = standing.info.version;
    if let Some(last) =
        last.filter(|last| last.version == version && last.taken.elapsed() < SAMPLE_LIFE)
    {
        return Ok(last);
    }
    let random = RandomState::new();
    let numbers: Vec<u64> = (0..keys).map(|index| random.hash_one(index)).collect();
    let found = match standing.info.match_rule {
        MatchRule::Exact => served.file.contains_many(&numbers),
        _ => served
            .file
            .contains_many(&Vec::from_iter(numbers.iter().map(|number| format!("x{number:x}")))),
    }?;
    let hits = found.into_iter().filter(|&found| found).count();
    Ok(*last.insert(Sample { keys, hits, version, taken: Instant::now() }))
}

struct Reading {
    served: Arc<Served>,
    standing: Arc<Standing>,
    sample: Sample,
    degraded: bool,
}

fn read(service: &Service, name: &Name, sample_keys: usize) -> Result<Reading> {
    let synced = service.edge.as_ref().map(|edge| edge.last(name)).transpose()?;
    let served = service.folder.open(name)?;
    let standing = Arc::clone(&*served.standing()?);
    let sample = sample(&served, &standing, sample_keys)?;
    Ok(Reading {
        degraded: Trust::of(&standing, synced.as_ref()).degraded,
        served,
        standing,
        sample,
    })
}

type Family = (&'static str, &'static str, fn(&Reading) -> f64);

/// A name that ends in `_total` is a counter, and any other a gauge.
const FAMILIES: [Family; 17] = [
    ("filter_bytes", "The size of its bits.", |of| of.standing.info.bytes as f64),
    ("filter_capacity_keys", "The capacity that it was made with.", |of| {
        of.standing.info.capacity as f64
    }),
    ("filter_keys", "About how many keys it holds.", |of| of.standing.estimate.keys.round()),
    ("filter_fill_ratio", "Its keys over its capacity. A kind that grows goes past 1.", |of| {
        of.standing.estimate.keys / of.standing.info.capacity as f64
    }),
    ("filter_overfull", "1 if it is past its capacity and cannot grow.", |of| {
        of.standing.info.overfull.into()
    }),
    ("filter_promised_rate", "The false-positive rate that it promises.", |of| {
        of.standing.info.rate
    }),
    ("filter_estimated_rate", "Its rate by the error model.", |of| of.standing.estimate.rate),
    ("filter_sampled_rate", "The share of random keys that it reports.", |of| {
        of.sample.hits as f64 / of.sample.keys as f64
    }),
    ("filter_sampled_keys", "The random keys in that sample.", |of| of.sample.keys as f64),
    ("filter_reported_rate", "Its rate by the false positives that clients report.", |of| {
        of.standing.breaker.observed().rate
    }),
    ("filter_reported_false_positives", "The reports behind that rate.", |of| {
        of.standing.breaker.observed().false_positives as f64
    }),
    ("filter_reported_absent_keys", "The absent answers behind that rate.", |of| {
        of.standing.breaker.observed().absent as f64
    }),
    ("filter_degraded", "1 if the reported rate has tripped its breaker.", |of| of.degraded.into()),
    ("filter_may_have_lost_writes", "1 if a machine or disk failed before a flush.", |of| {
        of.standing.info.may_have_lost_writes.into()
    }),
    ("filter_checked_keys_total", "Keys checked.", |of| {
        of.served.usage.checked.load(Relaxed) as f64
    }),
    ("filter_added_keys_total", "Keys sent to be added.", |of| {
        of.served.usage.added.load(Relaxed) as f64
    }),
    ("filter_removed_keys_total", "Keys sent to be removed.", |of| {
        of.served.usage.removed.load(Relaxed) as f64
    }),
];

pub(super) fn render(service: &Service, out: &mut Exposition) -> Result<()> {
    let names = service.names()?;
    let sample_keys = (ALL_SAMPLES / names.len().max(1)).clamp(1, SAMPLE);
    let mut readings = Vec::new();
    out.family(
        "filter_up",
        "gauge",
        "0 if it is damaged, or is a copy that is missing or too old.",
    );
    for name in &names {
        let reading = read(service, name, sample_keys);
        if reading.as_ref().is_err_and(|refusal| refusal.code == Code::NotFound) {
            continue;
        }
        let up = reading.is_ok() && service.edge.iter().all(|edge| edge.fresh(name).is_ok());
        out.sample(format_args!(r#"{{filter="{name}"}}"#), up.into());
        readings.extend(reading);
    }
    for (family, help, value) in FAMILIES {
        out.family(family, if family.ends_with("_total") { "counter" } else { "gauge" }, help);
        for reading in &readings {
            let (name, kind) = (&reading.served.name, reading.standing.info.kind);
            out.sample(format_args!(r#"{{filter="{name}",kind="{kind}"}}"#), value(reading));
        }
    }
    if let Some(edge) = &service.edge {
        out.family(
            "filter_age_seconds",
            "gauge",
            "The time since it was found equal to the origin's.",
        );
        for (name, synced) in names.iter().filter_map(|name| Some((name, edge.last(name).ok()?))) {
            out.sample(format_args!(r#"{{filter="{name}"}}"#), synced.age().as_secs_f64());
        }
    }
    Ok(())
}
