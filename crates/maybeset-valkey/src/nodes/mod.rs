//! Connections to the nodes, and which of them has each slot.

mod exchange;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use maybeset::{Code, Error, Result};
use redis::{Connection, FromRedisValue, RedisError, RedisResult, Value};

use crate::locator::{Address, Locator};
use crate::slots::SLOTS;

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

/// The nodes that any of a handle's connections has learnt of, once one has reached a server.
pub(crate) type KnownNodes = Arc<ArcSwap<Vec<Address>>>;

struct Node {
    address: Address,
    connection: Option<Connection>,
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
    known: KnownNodes,
    /// The node of each slot. Empty until a server has been reached.
    owners: Vec<usize>,
    pub(crate) is_cluster: bool,
    has_written: bool,
}

impl Nodes {
    pub(crate) fn new(locator: Arc<Locator>, known: KnownNodes) -> Self {
        let mut addresses = known.load().to_vec();
        addresses.insert(0, locator.address.clone());
        let mut nodes = Self {
            locator,
            nodes: Vec::new(),
            known,
            owners: Vec::new(),
            is_cluster: false,
            has_written: false,
        };
        for address in addresses {
            nodes.index_of(address);
        }
        nodes
    }

    fn index_of(&mut self, address: Address) -> usize {
        self.nodes.iter().position(|node| node.address == address).unwrap_or_else(|| {
            self.nodes.push(Node { address, connection: None, failed: None });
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
        (self.locator.timeout / 6).max(Duration::from_secs(1))
    }

    fn connection(&mut self, node: usize) -> RedisResult<&mut Connection> {
        let node_timeout = self.node_timeout();
        let Node { address, connection, .. } = &mut self.nodes[node];
        if let Some(connection) = connection {
            return Ok(connection);
        }
        let new =
            self.locator.client(address.clone())?.get_connection_with_timeout(node_timeout)?;
        new.set_read_timeout(Some(node_timeout))?;
        new.set_write_timeout(Some(node_timeout))?;
        Ok(connection.insert(new))
    }

    /// Gives up a node's connection. The error is for a failure that no retry would mend.
    fn lost(&mut self, node: usize, error: &RedisError) -> Result<io::Error> {
        use redis::ErrorKind::{AuthenticationFailed, InvalidClientConfig, Io, Parse};
        self.nodes[node].disconnect();
        let (host, port) = &self.nodes[node].address;
        let denied = |reason| {
            Error::refused(
                &self.locator.shown,
                Code::Unauthorized,
                format!("cannot log in: {reason}"),
                None,
            )
        };
        let kind = match (error.kind(), error.code()) {
            (AuthenticationFailed, _) | (_, Some("WRONGPASS")) => {
                return Err(denied("the server refused the user or the password"));
            }
            (_, Some("NOAUTH")) => {
                return Err(denied(
                    "the server needs a password; put it in the locator or in MAYBESET_PASSWORD",
                ));
            }
            (Parse, _) => {
                return Err(self
                    .locator
                    .refused(format!("{host}:{port} is not a Valkey or Redis server")));
            }
            (InvalidClientConfig, _) => return Err(self.locator.refused(error)),
            (Io, _) if error.is_timeout() => ErrorKind::TimedOut,
            (Io, _) if error.is_connection_refusal() => ErrorKind::ConnectionRefused,
            (Io, _) => ErrorKind::ConnectionReset,
            (_, code) if code.is_some_and(|code| TRANSIENT.contains(&code)) => {
                ErrorKind::ResourceBusy
            }
            _ => return Err(self.locator.refused(error)),
        };
        let cause =
            if kind == ErrorKind::TimedOut { "no answer".into() } else { error.to_string() };
        Ok(io::Error::new(kind, format!("{host}:{port}: {cause}")))
    }

    /// Learns who has each slot, from the first node that answers.
    fn locate(&mut self) -> Result<Option<io::Error>> {
        let mut order: Vec<usize> = (0..self.nodes.len()).collect();
        order.sort_by_key(|&node| (self.nodes[node].failed, self.nodes[node].connection.is_none()));
        let mut failure = None;
        for node in order {
            let slots = redis::cmd("CLUSTER").arg("SLOTS").clone();
            match self
                .connection(node)
                .and_then(|connection| slots.query::<Vec<Vec<Value>>>(connection))
            {
                Ok(ranges) if ranges.is_empty() => {
                    let (host, port) = &self.nodes[node].address;
                    failure = Some(io::Error::other(format!("{host}:{port} knows of no slots")));
                    self.nodes[node].disconnect();
                    continue;
                }
                Ok(ranges) => self.take_ranges(node, &ranges),
                // It is a single server, or it will redirect.
                Err(error)
                    if matches!(error.code(), Some("ERR" | "NOPERM"))
                        && self.nodes[node].connection.is_some() =>
                {
                    self.owners.resize(SLOTS, node);
                }
                Err(error) => {
                    failure = Some(self.lost(node, &error)?);
                    continue;
                }
            }
            let addresses = self.nodes.iter().map(|node| node.address.clone()).collect();
            self.known.store(Arc::new(addresses));
            return Ok(None);
        }
        Ok(failure)
    }

    fn take_ranges(&mut self, from: usize, ranges: &[Vec<Value>]) {
        self.is_cluster = true;
        self.owners.resize(SLOTS, from);
        for range in ranges {
            let [Value::Int(first), Value::Int(last), members @ ..] = &range[..] else { continue };
            // The primary comes first. The replicas are noted in case it fails.
            let members: Vec<usize> = members
                .iter()
                .filter_map(|member| {
                    let [host, port, ..] = member.as_sequence()? else { return None };
                    let host = String::from_redis_value_ref(host).unwrap_or_default();
                    Some(self.named(from, &host, u16::from_redis_value_ref(port).ok()?))
                })
                .collect();
            if let (Some(slots), Some(&primary)) =
                (self.owners.get_mut(*first as usize..=*last as usize), members.first())
            {
                slots.fill(primary);
            }
        }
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

    /// The node that has a slot, as far as is known.
    pub(crate) fn owner(&self, slot: u16) -> &Address {
        &self.nodes[self.owners.get(usize::from(slot)).copied().unwrap_or(0)].address
    }
}
