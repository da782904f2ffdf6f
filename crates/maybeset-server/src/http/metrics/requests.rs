//! The requests on each route, by status and by the time that they took.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::http::StatusCode;

use super::exposition::Exposition;

/// The histogram's upper bounds, in microseconds.
const BOUNDS: [u64; 11] =
    [25, 100, 250, 1_000, 2_500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 10_000_000];

struct RouteCounts {
    id: &'static str,
    statuses: [AtomicU64; 600],
    buckets: [AtomicU64; BOUNDS.len() + 1],
    nanoseconds: AtomicU64,
}

/// The counts for each route in the table, and then for the requests that matched none.
pub struct Requests(Vec<RouteCounts>);

impl Requests {
    pub fn new(ids: impl Iterator<Item = &'static str>) -> Self {
        let counts = ids.chain(["unknown"]).map(|id| RouteCounts {
            id,
            statuses: [const { AtomicU64::new(0) }; _],
            buckets: Default::default(),
            nanoseconds: AtomicU64::new(0),
        });
        Self(counts.collect())
    }

    /// Counts a request on the route at `index` in the table.
    pub fn count(&self, index: usize, status: StatusCode, took: Duration) {
        let (route, nanoseconds) = (&self.0[index], took.as_nanos() as u64);
        let bucket = BOUNDS.partition_point(|bound| bound * 1000 < nanoseconds);
        route.statuses[usize::from(status.as_u16())].fetch_add(1, Relaxed);
        route.buckets[bucket].fetch_add(1, Relaxed);
        route.nanoseconds.fetch_add(nanoseconds, Relaxed);
    }

    /// Counts a request that matched no route. These are not timed.
    pub fn count_unknown(&self, status: StatusCode) {
        self.count(self.0.len() - 1, status, Duration::ZERO);
    }

    pub fn render(&self, out: &mut Exposition) {
        for RouteCounts { id, statuses, buckets, nanoseconds } in &self.0 {
            let counts = statuses.iter().map(|count| count.load(Relaxed)).enumerate();
            for (status, count) in counts.filter(|&(_, count)| count > 0) {
                let labels = format!(r#"{{route="{id}",status="{status}"}}"#);
                out.add("requests_total", "Requests answered.", labels, count as f64);
            }
            let seconds = nanoseconds.load(Relaxed) as f64 / 1e9;
            if seconds == 0.0 {
                continue;
            }
            let help = "The time from a request's head to its answer's.";
            let mut add =
                |rest: String, value| out.add("request_duration_seconds", help, rest, value);
            let bounds = BOUNDS.iter().map(|&bound| (bound as f64 / 1e6).to_string());
            let mut count = 0.0;
            for (bound, bucket) in bounds.chain(["+Inf".into()]).zip(buckets) {
                count += bucket.load(Relaxed) as f64;
                add(format!(r#"_bucket{{route="{id}",le="{bound}"}}"#), count);
            }
            add(format!(r#"_sum{{route="{id}"}}"#), seconds);
            add(format!(r#"_count{{route="{id}"}}"#), count);
        }
    }
}
