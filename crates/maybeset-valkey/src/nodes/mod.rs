//! Connections to the nodes, and which of them has each slot.

mod connection;
mod deposed;
mod exchange;
mod handshake;
mod login;
mod spare;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use connection::Connection;
use deposed::ExpectedReplicas;
use maybeset::{Error, Result};
use redis::{FromRedisValue, Value};
use spare::SpareConnections;

use crate::history::History;
use crate::locator::{Address, Locator};
use crate::slots::SLOTS;
use crate::status::Status;

/// The refusals that end by themselves: during a slot's move, a failover, a restart or a long script.
const TRANSIENT: [&str; 8] = [
    "TRYAGAIN",
    "CLUSTERDOWN",
    "LOADING",
    "BUSY",
    "MASTERDOWN",
    "READONLY",
    "NOREPLICAS",
    "UNBLOCKED",
];

/// What any of a handle's connections has learnt.
#[derive(Default)]
pub(crate) struct KnownNodes {
    /// Empty until one has reached a server.
    addresses: ArcSwap<Vec<Address>>,
    /// A call has succeeded, so the locator is right, and a host that is no primary may become one.
    pub(crate) has_served: AtomicBool,
    /// The latest call found that the filter may have lost writes.
    pub(crate) has_seen_lost_writes: AtomicBool,
    /// Another filter has taken the place of the one that it knew, on servers that have all changed.
    pub(crate) was_lost_whole: AtomicBool,
    /// The text of the history at the latest call that succeeded.
    pub(crate) history: ArcSwap<String>,
    /// For a filter of a [database](crate::ValkeyDatabase), the connections that it shares with the others.
    spare: Option<Arc<SpareConnections>>,
}

impl KnownNodes {
    /// For another filter of the same database.
    pub(crate) fn for_another(&self) -> Self {
        let (addresses, has_served) =
            (self.addresses.load_full().into(), self.has_served.load(Relaxed).into());
        Self { addresses, has_served, spare: self.spare.clone(), ..Self::default() }
    }

    /// Whether the filter is one of a database.
    pub(crate) fn is_served(&self) -> bool {
        self.spare.is_some()
    }

    pub(crate) fn with_spare_connections() -> Self {
        Self { spare: Some(Arc::default()), ..Self::default() }
    }
}

/// Why a node is of no use.
enum Failure {
    /// It may be later, or its name may come to lead to a server that is.
    Transient(io::Error),
    Fatal(Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Transient(error)
    }
}

#[derive(Default)]
struct Node {
    address: Address,
    /// The name that a node of a cluster announces beside its address.
    hostname: Option<String>,
    connection: Option<Connection>,
    /// It has been seen to take `WAIT` on that connection.
    takes_wait: bool,
    /// What it last said of itself.
    status: Option<Status>,
    expected: ExpectedReplicas,
    /// When it last failed. It is then the last to be asked who has the slots.
    failed: Option<Instant>,
}

impl Node {
    fn disconnect(&mut self) {
        (self.connection, self.failed) = (None, Some(Instant::now()));
    }
}

pub(crate) struct Nodes {
    pub(crate) locator: Arc<Locator>,
    nodes: Vec<Node>,
    known: Arc<KnownNodes>,
    /// The node of each slot. Empty until a server has been reached.
    owners: Vec<usize>,
    /// They must be asked for again.
    are_owners_stale: bool,
    history: Option<History>,
    pub(crate) is_cluster: bool,
    /// It rises when a slot's owner or a node's status changes.
    pub(crate) changes: u64,
    /// The requests that write and that have been sent so far, repeats included.
    pub(crate) writes_sent: u64,
}

impl Drop for Nodes {
    /// Between calls no reply is outstanding, unless a panic has cut one short.
    fn drop(&mut self) {
        let Some(spare) = self.known.spare.as_ref().filter(|_| !std::thread::panicking()) else {
            return;
        };
        for Node { address, connection, status, .. } in self.nodes.drain(..) {
            connection.zip(status).into_iter().for_each(|kept| spare.keep(address.clone(), kept));
        }
    }
}

impl Nodes {
    pub(crate) fn new(locator: Arc<Locator>, known: Arc<KnownNodes>) -> Self {
        let mut addresses = known.addresses.load().to_vec();
        addresses.insert(0, locator.address.clone());
        let mut nodes = Self {
            locator,
            nodes: Vec::new(),
            known,
            owners: Vec::new(),
            are_owners_stale: true,
            history: None,
            is_cluster: false,
            changes: 0,
            writes_sent: 0,
        };
        for address in addresses {
            nodes.index_of(address);
        }
        nodes
    }

    fn index_of(&mut self, address: Address) -> usize {
        self.nodes.iter().position(|node| node.address == address).unwrap_or_else(|| {
            self.nodes.push(Node { address, ..Node::default() });
            self.nodes.len() - 1
        })
    }

    /// The node that `from` named. An empty host is its own.
    fn named(&mut self, from: usize, host: &str, port: u16) -> usize {
        let host = if matches!(host, "" | "?") { &self.nodes[from].address.0 } else { host };
        self.index_of((host.into(), port))
    }

    /// How long a node may be silent before it is given up and the others are asked about it.
    fn node_timeout(&self) -> Duration {
        let timeout = self.locator.timeout;
        (timeout / 6).max(timeout.min(Duration::from_secs(1)))
    }

    fn connection(&mut self, node: usize) -> Result<&mut Connection, Failure> {
        let timeout = self.node_timeout();
        let Node { address, hostname, connection, takes_wait, status, .. } = &mut self.nodes[node];
        if let Some(connection) = connection {
            return Ok(connection);
        }
        let (new, now) = match self.known.spare.as_ref().and_then(|spare| spare.take(address)) {
            Some(spare) => spare,
            None => login::log_in(&self.locator, address, hostname.as_deref(), timeout)?,
        };
        self.changes += u64::from(status.as_ref() != Some(&now));
        (*status, *takes_wait) = (Some(now), false);
        Ok(connection.insert(new))
    }

    /// Gives up a node's connection. The error is for a failure that no retry would mend.
    fn lost(&mut self, node: usize, failure: Failure) -> Result<io::Error> {
        self.nodes[node].disconnect();
        self.known.spare.iter().for_each(|spare| spare.forget(&self.nodes[node].address));
        let (host, port) = &self.nodes[node].address;
        let error = match failure {
            Failure::Transient(error) => error,
            Failure::Fatal(error) => return Err(error),
        };
        let (kind, cause) = match error.kind() {
            ErrorKind::Unsupported => {
                let reason = format!("{host}:{port} is not a Valkey or Redis server");
                return Err(self.locator.refused(reason));
            }
            ErrorKind::TimedOut => (ErrorKind::TimedOut, "no answer".into()),
            kind @ (ErrorKind::ConnectionRefused | ErrorKind::ResourceBusy) => {
                (kind, error.to_string())
            }
            _ => (ErrorKind::ConnectionReset, error.to_string()),
        };
        Ok(io::Error::new(kind, format!("{host}:{port}: {cause}")))
    }

    /// Learns who has each slot, from the first node that answers.
    fn locate(&mut self) -> Result<Option<io::Error>> {
        let mut order: Vec<usize> = (0..self.nodes.len()).collect();
        order.sort_by_key(|&node| (self.nodes[node].failed, self.nodes[node].connection.is_none()));
        let mut failure = None;
        for node in order {
            if let Err(cause) = self.locate_through(node) {
                failure = Some(self.lost(node, cause)?);
                continue;
            }
            let addresses = self.nodes.iter().map(|node| node.address.clone()).collect();
            self.known.addresses.store(Arc::new(addresses));
            self.are_owners_stale = false;
            return Ok(None);
        }
        Ok(failure)
    }

    fn locate_through(&mut self, node: usize) -> Result<(), Failure> {
        self.connection(node)?;
        self.owners.resize(SLOTS, node);
        self.is_cluster = self.nodes[node].status.as_ref().is_some_and(|own| own.is_in_cluster);
        if !self.is_cluster {
            return Ok(());
        }
        match self.connection(node)?.call(redis::cmd("CLUSTER").arg("SLOTS"))? {
            Value::ServerError(error) if TRANSIENT.contains(&error.code()) => {
                Err(io::Error::new(ErrorKind::ResourceBusy, error.to_string()).into())
            }
            Value::Array(ranges) if ranges.is_empty() => {
                Err(io::Error::other("it knows of no slots").into())
            }
            Value::Array(ranges) => {
                self.take_ranges(node, &ranges);
                Ok(())
            }
            // It will not tell, but it will redirect.
            _ => Ok(()),
        }
    }

    fn take_ranges(&mut self, from: usize, ranges: &[Value]) {
        for range in ranges.iter().filter_map(Value::as_sequence) {
            let [Value::Int(first), Value::Int(last), members @ ..] = range else { continue };
            // The primary comes first. The replicas are noted in case it fails.
            let members: Vec<usize> =
                members.iter().filter_map(|member| self.take_member(from, member)).collect();
            if let (Some(slots), Some(&primary)) =
                (self.owners.get_mut(*first as usize..=*last as usize), members.first())
            {
                self.changes += u64::from(slots.iter().any(|&owner| owner != primary));
                slots.fill(primary);
            }
        }
    }

    fn take_member(&mut self, from: usize, member: &Value) -> Option<usize> {
        let [host, port, rest @ ..] = member.as_sequence()? else { return None };
        let host = String::from_redis_value_ref(host).unwrap_or_default();
        let node = self.named(from, &host, u16::from_redis_value_ref(port).ok()?);
        let more = rest.get(1).map(HashMap::<String, String>::from_redis_value_ref);
        self.nodes[node].hostname = more.and_then(|more| more.ok()?.remove("hostname"));
        Some(node)
    }

    /// Has the next exchange ask who has each slot.
    pub(crate) fn forget_owners(&mut self) {
        self.are_owners_stale = true;
    }

    /// The slots of each primary.
    pub(crate) fn primaries(&mut self) -> Result<Vec<Vec<u16>>> {
        // On first use this connects, and learns who has each slot.
        self.exchange(&[])?;
        let mut primaries = BTreeMap::<usize, Vec<u16>>::new();
        for (slot, &node) in (0..).zip(&self.owners) {
            primaries.entry(node).or_default().push(slot);
        }
        Ok(primaries.into_values().collect())
    }

    fn node_of(&self, slot: u16) -> &Node {
        &self.nodes[self.owners.get(usize::from(slot)).copied().unwrap_or(0)]
    }

    /// The node that has a slot, as far as is known.
    pub(crate) fn owner(&self, slot: u16) -> &Address {
        &self.node_of(slot).address
    }

    /// What the node that has a slot last said of itself.
    pub(crate) fn status(&self, slot: u16) -> Option<&Status> {
        self.node_of(slot).status.as_ref()
    }

    /// The replicas that must have a node's writes before they are acknowledged.
    fn replicas_needed(&self, node: usize) -> usize {
        let present = self.nodes[node].status.as_ref().map(|own| own.replication.replicas.len());
        self.locator.wait.or(present).unwrap_or(0)
    }

    /// Whether any write has to wait for a replica.
    pub(crate) fn waits(&self) -> bool {
        (0..self.nodes.len()).any(|node| self.replicas_needed(node) > 0)
    }
}
