//! Finding out that a primary has been replaced, before it knows.
//!
//! Such a primary has lost touch with a replica, which is now a primary itself. So whenever a replica is
//! missing, the client asks it what it has become.

use std::time::{Duration, Instant};

use redis::FromRedisValue;

use super::connection::Connection;
use super::login::log_in;
use super::{Nodes, Status};
use crate::history::{History, SERVERS};
use crate::locator::Address;

/// A replica that is slower than this is taken to be down.
const VISIT_TIMEOUT: Duration = Duration::from_millis(250);
/// The pause between two questions is a tenth of the time for which the replica has been missing, up to
/// this.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Replicas that do not answer take at most one part in this many of the client's time.
const SHARE_OF_TIME: u32 = 20;

/// The replicas that a primary should have.
#[derive(Default)]
pub(super) struct ExpectedReplicas {
    /// The [`Status::run_id`] and the previous id of the primary that they belong to.
    owner: (String, Option<String>),
    /// The most that the primary itself has listed.
    listed: Vec<Address>,
    /// Those that were missing at the last question, since when, and when to ask again.
    missing: Option<(Vec<Address>, Instant, Instant)>,
}

impl Nodes {
    /// Takes the filter's history, which tells a new client of replicas that had left before it came.
    pub(crate) fn expect_replicas(&mut self, history: Option<History>) {
        self.history = history;
        for node in &mut self.nodes {
            node.expected = ExpectedReplicas::default();
        }
    }

    /// Logs in to a server that has none of the slots.
    fn visit(&self, address: &Address) -> Option<(Connection, Status)> {
        log_in(&self.locator, address, None, VISIT_TIMEOUT.min(self.node_timeout())).ok()
    }

    pub(crate) fn status_at(&self, address: &Address) -> Option<Status> {
        self.visit(address).map(|(_, status)| status)
    }

    /// The replica that has taken a primary's place, if one has.
    pub(super) fn successor(&mut self, node: usize) -> Option<Address> {
        let missing = self.missing_replicas(node);
        let last = self.nodes[node].expected.missing.take().filter(|last| last.0 == missing);
        if missing.is_empty() {
            return None;
        }
        let started = Instant::now();
        let (since, mut next) = last.map_or((started, started), |last| (last.1, last.2));
        if started >= next {
            let mut pause = ((started - since) / 10).min(LONGEST_PAUSE);
            for address in &missing {
                let Some((connection, replica)) = self.visit(address) else {
                    pause = pause.max(started.elapsed() * SHARE_OF_TIME);
                    continue;
                };
                if self.has_taken_over(connection, &replica, self.nodes[node].status.as_ref()?) {
                    return Some(address.clone());
                }
            }
            next = started + pause;
        }
        self.nodes[node].expected.missing = Some((missing, since, next));
        None
    }

    fn missing_replicas(&mut self, node: usize) -> Vec<Address> {
        let super::Node { status: Some(status), expected, .. } = &mut self.nodes[node] else {
            return Vec::new();
        };
        let replication = &status.replication;
        if expected.owner.0 != status.run_id || expected.owner.1 != replication.previous_id {
            let owner = (status.run_id.clone(), replication.previous_id.clone());
            *expected = ExpectedReplicas { owner, ..ExpectedReplicas::default() };
        }
        if replication.replicas.len() >= expected.listed.len() {
            expected.listed = replication.replica_addresses();
        }
        let mut missing = expected.listed.clone();
        // Any writer can put an address in the history, so none is sent a password without a certificate.
        let may_visit = self.locator.password.is_none() || self.locator.tls.is_some();
        let recorded = self.history.as_ref().and_then(|history| history.entry(status));
        for address in recorded.iter().flat_map(|server| &server.replicas) {
            let is_in_cluster = || self.nodes.iter().any(|node| node.address == *address);
            if !missing.contains(address) && (may_visit || self.is_cluster && is_in_cluster()) {
                missing.push(address.clone());
            }
        }
        let listed = self.nodes[node].status.iter().flat_map(|status| &status.replication.replicas);
        for replica in listed.filter(|replica| replica.is_in_touch) {
            missing.retain(|address| *address != replica.address);
        }
        missing
    }

    fn has_taken_over(
        &self,
        mut connection: Connection,
        replica: &Status,
        primary: &Status,
    ) -> bool {
        if replica.replication.primary.is_some() {
            return false;
        }
        let continues = replica.replication.previous_id.as_ref() == Some(&primary.replication.id);
        if primary.is_in_cluster {
            return continues;
        }
        // A replica that was detached to serve as a copy is no successor until it takes writes.
        let reply = connection.call(redis::cmd("HGET").arg(self.locator.key()).arg(SERVERS));
        let text = reply.ok().and_then(|reply| String::from_redis_value(reply).ok());
        text.and_then(|text| History::read(&text)).is_some_and(|theirs| {
            let is_same = self.history.as_ref().is_some_and(|ours| ours.version == theirs.version);
            (continues || is_same) && theirs.entry(replica).is_some()
        })
    }
}
