//! Connections to the nodes, and the sending of each request to the one that has its slot.
//!
//! The redis crate's cluster client is of no use here: its pipelines take no scripts, and cannot follow
//! a write with `WAIT` on the same connection.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use maybeset::{Error, Result};
use redis::{Connection, FromRedisValue, RedisError, RedisResult, Value};

use crate::locator::{Address, Locator};
use crate::request::Request;
use crate::scripts;
use crate::slots::SLOTS;

/// The refusals that pass: during a slot's move, a failover, a restart or a long script.
const PASSING: [&str; 8] = [
    "TRYAGAIN",
    "CLUSTERDOWN",
    "LOADING",
    "BUSY",
    "MASTERDOWN",
    "READONLY",
    "NOREPLICAS",
    "UNBLOCKED",
];

/// Those after which its name may lead elsewhere, or other nodes may know better.
const DEPOSED: [&str; 3] = ["READONLY", "CLUSTERDOWN", "MASTERDOWN"];

/// The nodes that any of a handle's connections has learnt of, once one has reached a server.
pub(crate) type Known = Arc<Mutex<Vec<Address>>>;

struct Node {
    address: Address,
    connection: Option<Connection>,
    /// When it last failed. It is then the last to be asked who has the slots.
    failed: Option<Instant>,
}

impl Node {
    fn give_up(&mut self) {
        (self.connection, self.failed) = (None, Some(Instant::now()));
    }
}

pub(crate) struct Nodes {
    pub(crate) locator: Arc<Locator>,
    nodes: Vec<Node>,
    known: Known,
    /// The node of each slot. Empty until a server has been reached.
    owners: Vec<usize>,
    pub(crate) is_cluster: bool,
    has_written: bool,
}

/// Why requests must be sent again.
enum Setback {
    /// They now know where to go.
    Redirected,
    Passing(io::Error),
}

/// A request that has no reply yet, and the node that it was asked to try once.
type Pending = (usize, Option<usize>);

impl Nodes {
    pub(crate) fn new(locator: Arc<Locator>, known: Known) -> Self {
        let mut addresses = known.lock().unwrap_or_else(PoisonError::into_inner).clone();
        addresses.insert(0, locator.address.clone());
        let mut nodes = Self {
            locator,
            nodes: Vec::new(),
            known,
            owners: Vec::new(),
            is_cluster: false,
            has_written: false,
        };
        addresses.into_iter().for_each(|address| _ = nodes.index_of(address));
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
    fn patience(&self) -> Duration {
        (self.locator.timeout / 6).max(Duration::from_secs(1))
    }

    fn connection(&mut self, node: usize) -> RedisResult<&mut Connection> {
        let patience = self.patience();
        let Node { address, connection, .. } = &mut self.nodes[node];
        if let Some(connection) = connection {
            return Ok(connection);
        }
        let new = self.locator.client(address.clone())?.get_connection_with_timeout(patience)?;
        new.set_read_timeout(Some(patience))?;
        new.set_write_timeout(Some(patience))?;
        Ok(connection.insert(new))
    }

    /// Gives up a node's connection. The error is for a failure that no retry would mend.
    fn lost(&mut self, node: usize, error: &RedisError) -> Result<io::Error> {
        use redis::ErrorKind::{AuthenticationFailed, InvalidClientConfig, Io, Parse};
        self.nodes[node].give_up();
        let (host, port) = &self.nodes[node].address;
        let denied = |reason| {
            self.locator.failed("log in", io::Error::new(ErrorKind::PermissionDenied, reason))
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
            (_, code) if code.is_some_and(|code| PASSING.contains(&code)) => {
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
        let mut trouble = None;
        for node in order {
            let slots = redis::cmd("CLUSTER").arg("SLOTS").clone();
            match self
                .connection(node)
                .and_then(|connection| slots.query::<Vec<Vec<Value>>>(connection))
            {
                Ok(ranges) if ranges.is_empty() => {
                    let (host, port) = &self.nodes[node].address;
                    trouble = Some(io::Error::other(format!("{host}:{port} knows of no slots")));
                    self.nodes[node].give_up();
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
                    trouble = Some(self.lost(node, &error)?);
                    continue;
                }
            }
            let addresses = self.nodes.iter().map(|node| node.address.clone()).collect();
            *self.known.lock().unwrap_or_else(PoisonError::into_inner) = addresses;
            return Ok(None);
        }
        Ok(trouble)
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
        self.exchange(&[])?;
        let mut primaries = BTreeMap::<usize, Vec<u16>>::new();
        (0..)
            .zip(&self.owners)
            .for_each(|(slot, &node)| primaries.entry(node).or_default().push(slot));
        Ok(primaries.into_values().collect())
    }

    /// The node that has a slot, as far as is known.
    pub(crate) fn owner(&self, slot: u16) -> &Address {
        &self.nodes[self.owners.get(usize::from(slot)).copied().unwrap_or(0)].address
    }

    /// Sends the requests to all their nodes at once, and gives their replies, which may be refusals.
    /// Any request may be run more than once, and a retried one after those that followed it.
    pub(crate) fn exchange(&mut self, requests: &[Request]) -> Result<Vec<Value>> {
        let deadline = Instant::now() + self.locator.timeout;
        let mut replies = vec![Value::Nil; requests.len()];
        let mut pending: Vec<Pending> = (0..requests.len()).map(|index| (index, None)).collect();
        let (mut pause, mut stale) = (Duration::ZERO, self.owners.is_empty());
        loop {
            let unreachable = if stale { self.locate()? } else { None };
            let setback = match unreachable {
                // A server that was never there is a mistake, and not a failover.
                Some(error)
                    if self.known.lock().is_ok_and(|known| known.is_empty())
                        && error.kind() != ErrorKind::ResourceBusy =>
                {
                    return Err(self.locator.failed("connect", error));
                }
                Some(error) => Some(Setback::Passing(error)),
                None => self.attempt(requests, &mut pending, &mut replies)?,
            };
            let Some(setback) = setback else { return Ok(replies) };
            std::thread::sleep(pause);
            if Instant::now() > deadline {
                return Err(self.gave_up(setback));
            }
            pause = (pause * 2).clamp(Duration::from_millis(1), Duration::from_millis(200));
            stale = matches!(setback, Setback::Passing(_));
        }
    }

    fn gave_up(&self, setback: Setback) -> Error {
        let cause = match setback {
            Setback::Redirected => io::Error::other("its nodes do not agree on their slots"),
            Setback::Passing(error) => error,
        };
        let tried = humantime::format_duration(self.locator.timeout);
        self.locator
            .failed("go on", io::Error::new(cause.kind(), format!("{cause} (tried for {tried})")))
    }

    fn attempt(
        &mut self,
        requests: &[Request],
        pending: &mut Vec<Pending>,
        replies: &mut [Value],
    ) -> Result<Option<Setback>> {
        let mut shares = BTreeMap::<usize, Vec<Pending>>::new();
        for (index, asked) in pending.drain(..) {
            let node = asked.unwrap_or(self.owners[usize::from(requests[index].slot)]);
            shares.entry(node).or_default().push((index, asked));
        }
        let waits = |share: &[Pending]| share.iter().any(|&(index, _)| requests[index].writes);
        let wait = Some(self.locator.wait).filter(|&replicas| replicas > 0);
        let sent: Vec<_> = shares
            .iter()
            .map(|(&node, share)| self.send(node, requests, share, wait.filter(|_| waits(share))))
            .collect();
        // Every reply is read before any failure is returned, so that none is left for a later call.
        let received: Vec<_> = shares
            .iter()
            .zip(sent)
            .map(|((&node, share), sent)| {
                let received =
                    sent.and_then(|()| self.receive(node, share, wait.filter(|_| waits(share))));
                received.map_err(|error| self.lost(node, &error))
            })
            .collect();
        let mut trouble = None;
        for ((node, share), received) in shares.into_iter().zip(received) {
            let (values, replicated) = match received {
                Ok(received) => received,
                Err(error) => {
                    trouble = Some(error?);
                    pending.extend(share.into_iter().map(|(index, _)| (index, None)));
                    continue;
                }
            };
            for ((index, _), value) in share.into_iter().zip(values) {
                let (host, port) = &self.nodes[node].address;
                let mut busy = |reason: String| {
                    trouble = Some(io::Error::new(
                        ErrorKind::ResourceBusy,
                        format!("{host}:{port}: {reason}"),
                    ));
                    pending.push((index, None));
                };
                match &value {
                    // To be sent to a replica from the start is a mistake, and not a failover.
                    Value::ServerError(error)
                        if error.code() == "READONLY" && !self.has_written =>
                    {
                        let reason = format!("{host}:{port} is a replica; name its primary");
                        self.nodes[node].give_up();
                        return Err(self.locator.refused(reason));
                    }
                    Value::ServerError(error) if PASSING.contains(&error.code()) => {
                        busy(error.to_string());
                        if DEPOSED.contains(&error.code()) {
                            self.nodes[node].give_up();
                        }
                    }
                    Value::ServerError(error) => {
                        match self.redirect(node, requests[index].slot, error) {
                            Some(asked) => pending.push((index, asked)),
                            None => replies[index] = value,
                        }
                    }
                    _ if requests[index].writes && !replicated => {
                        busy(format!(
                            "fewer than {} of its replicas have the change",
                            self.locator.wait
                        ));
                    }
                    _ => {
                        self.has_written |= requests[index].writes;
                        replies[index] = value;
                    }
                }
            }
        }
        Ok(trouble.map(Setback::Passing).or((!pending.is_empty()).then_some(Setback::Redirected)))
    }

    fn send(
        &mut self,
        node: usize,
        requests: &[Request],
        share: &[Pending],
        wait: Option<u32>,
    ) -> RedisResult<()> {
        let mut packed = Vec::new();
        for &(index, asked) in share {
            if asked.is_some() {
                redis::cmd("ASKING").write_packed_command(&mut packed);
            }
            requests[index].command.write_packed_command(&mut packed);
        }
        if let Some(replicas) = wait {
            let millis = self.patience().as_millis() as u64 / 2;
            redis::cmd("WAIT").arg(replicas).arg(millis).write_packed_command(&mut packed);
        }
        self.connection(node)?.send_packed_command(&packed)
    }

    /// The replies, and whether enough replicas have the writes.
    fn receive(
        &mut self,
        node: usize,
        share: &[Pending],
        wait: Option<u32>,
    ) -> RedisResult<(Vec<Value>, bool)> {
        let connection = self.connection(node)?;
        let mut values = Vec::with_capacity(share.len());
        for (_, asked) in share {
            if asked.is_some() {
                connection.recv_response()?;
            }
            values.push(connection.recv_response()?);
        }
        let replicated = match wait {
            Some(replicas) => match connection.recv_response()? {
                // A primary that has become a replica says so, and has redirected the writes.
                Value::ServerError(error) if error.code() != "NOPERM" => false,
                reply => u32::from_redis_value(reply.extract_error()?)? >= replicas,
            },
            None => true,
        };
        if values
            .iter()
            .any(|value| matches!(value, Value::ServerError(error) if error.code() == "NOSCRIPT"))
        {
            redis::cmd("SCRIPT").arg("LOAD").arg(scripts::PUT).exec(connection)?;
        }
        Ok((values, replicated))
    }

    /// If the request is to be sent again at once, the node that is asked to take it this time.
    fn redirect(
        &mut self,
        from: usize,
        slot: u16,
        error: &redis::ServerError,
    ) -> Option<Option<usize>> {
        if error.code() == "NOSCRIPT" {
            return Some(None);
        }
        let target = error.details().filter(|_| matches!(error.code(), "MOVED" | "ASK"))?;
        let (host, port) = target.split_once(' ')?.1.rsplit_once(':')?;
        let node = self.named(from, host, port.parse().ok()?);
        if error.code() == "MOVED" {
            self.owners[usize::from(slot)] = node;
        }
        Some((error.code() == "ASK").then_some(node))
    }

    /// A reply as the type that it should have.
    pub(crate) fn read<T: FromRedisValue>(&self, reply: Value) -> Result<T> {
        match reply {
            Value::ServerError(error) if error.code() == "WRONGTYPE" => {
                let key = self.locator.key();
                Err(self
                    .locator
                    .refused(format!("the key {key}, or one that starts so, holds other data")))
            }
            Value::ServerError(error) => {
                Err(self.locator.refused(format!("the server refused: {error}")))
            }
            // The reply is left out, as it may hold a secret.
            reply => T::from_redis_value(reply)
                .map_err(|_| self.locator.damaged("a key holds what maybeset did not write")),
        }
    }

    /// The replies to requests of one type.
    pub(crate) fn ask<T: FromRedisValue>(&mut self, requests: &[Request]) -> Result<Vec<T>> {
        self.exchange(requests)?.into_iter().map(|reply| self.read(reply)).collect()
    }

    pub(crate) fn ask_one<T: FromRedisValue>(&mut self, request: Request) -> Result<T> {
        let reply = self.exchange(&[request])?.pop().unwrap_or_default();
        self.read(reply)
    }
}
