//! The requests on each route, by status and by the time that they took.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::http::StatusCode;

use super::Exposition;
use crate::routes::ROUTES;

/// The histogram's upper bounds, in microseconds.
const BOUNDS: [u64; 11] =
    [25, 100, 250, 1_000, 2_500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 10_000_000];

/// A count for each status below 600.
struct Statuses([AtomicU64; 600]);

impl Default for Statuses {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; 600])
    }
}

impl Statuses {
    fn count(&self, status: StatusCode) {
        self.0[usize::from(status.as_u16())].fetch_add(1, Relaxed);
    }

    fn render(&self, route: &str, out: &mut Exposition) {
        for (status, count) in self.0.iter().map(|count| count.load(Relaxed)).enumerate() {
            if count > 0 {
                out.sample(format_args!(r#"{{route="{route}",status="{status}"}}"#), count as f64);
            }
        }
    }
}

#[derive(Default)]
struct Tally {
    statuses: Statuses,
    buckets: [AtomicU64; BOUNDS.len() + 1],
    nanoseconds: AtomicU64,
}

pub struct Requests {
    routes: Vec<Tally>,
    unknown: Statuses,
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            routes: ROUTES.iter().map(|_| Tally::default()).collect(),
            unknown: Statuses::default(),
        }
    }
}

impl Requests {
    /// Counts a request on the route at `index` in the table.
    pub fn count(&self, index: usize, status: StatusCode, took: Duration) {
        let (tally, nanoseconds) = (&self.routes[index], took.as_nanos() as u64);
        tally.statuses.count(status);
        tally.buckets[BOUNDS.partition_point(|bound| bound * 1000 < nanoseconds)]
            .fetch_add(1, Relaxed);
        tally.nanoseconds.fetch_add(nanoseconds, Relaxed);
    }

    pub fn count_unknown(&self, status: StatusCode) {
        self.unknown.count(status);
    }

    pub(super) fn render(&self, out: &mut Exposition) {
        let routes = || ROUTES.iter().map(|route| route.id).zip(&self.routes);
        out.family("requests_total", "counter", "Requests answered.");
        routes().for_each(|(route, tally)| tally.statuses.render(route, out));
        self.unknown.render("unknown", out);

        out.family(
            "request_duration_seconds",
            "histogram",
            "The time from a request's head to its answer's.",
        );
        for (route, tally) in routes().filter(|(_, tally)| tally.nanoseconds.load(Relaxed) > 0) {
            let bounds = BOUNDS.iter().map(|&bound| (bound as f64 / 1e6).to_string());
            let mut count = 0.0;
            for (bound, bucket) in bounds.chain(["+Inf".into()]).zip(&tally.buckets) {
                count += bucket.load(Relaxed) as f64;
                out.sample(format_args!(r#"_bucket{{route="{route}",le="{bound}"}}"#), count);
            }
            let seconds = tally.nanoseconds.load(Relaxed) as f64 / 1e9;
            out.sample(format_args!(r#"_sum{{route="{route}"}}"#), seconds);
            out.sample(format_args!(r#"_count{{route="{route}"}}"#), count);
        }
    }
}
