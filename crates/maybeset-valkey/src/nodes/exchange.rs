//! Sending each request to the node that has its slot, until it is answered.
//!
//! The redis crate's cluster client is of no use here: its pipelines take no scripts, and cannot follow
//! a write with `WAIT` on the same connection.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use maybeset::{Error, Result};
use redis::{FromRedisValue, Value};

use super::{Failure, Nodes, TRANSIENT};
use crate::request::{Request, is_unavailable};
use crate::scripts;
use crate::status::Replication;

/// It follows all that is sent to a node, and tells whether the replies came from a primary.
const ASK_STATUS: &[u8] = b"*2\r\n$4\r\nINFO\r\n$11\r\nreplication\r\n";

/// The refusals after which a node's name may lead elsewhere, or other nodes may know better.
const FAILOVER: [&str; 3] = ["READONLY", "CLUSTERDOWN", "MASTERDOWN"];

/// Why requests must be sent again.
enum Retry {
    /// A node has said where they should go, so they can be sent at once.
    Redirected,
    Transient(io::Error),
}

/// A request that has no reply yet, and the node that it was asked to try once.
type Pending = (usize, Option<usize>);

impl Nodes {
    /// Sends the requests to all their nodes at once, and gives their replies, which may be refusals.
    /// Any request may be run more than once, and a retried one after those that followed it.
    pub(crate) fn exchange(&mut self, requests: &[Request]) -> Result<Vec<Value>> {
        let deadline = Instant::now() + self.locator.timeout;
        let mut replies = vec![Value::Nil; requests.len()];
        let mut pending: Vec<Pending> = (0..requests.len()).map(|index| (index, None)).collect();
        let mut pause = Duration::ZERO;
        loop {
            let unreachable = if self.are_owners_stale { self.locate()? } else { None };
            let retry = match unreachable {
                // If no node has ever answered, the locator is wrong and retrying will not help.
                Some(error)
                    if self.known.addresses.load().is_empty()
                        && error.kind() != ErrorKind::ResourceBusy =>
                {
                    return Err(self.locator.failed("connect", error));
                }
                Some(error) => Some(Retry::Transient(error)),
                None => self.attempt(requests, &mut pending, &mut replies)?,
            };
            let Some(retry) = retry else { return Ok(replies) };
            self.are_owners_stale = matches!(retry, Retry::Transient(_));
            std::thread::sleep(pause.min(deadline.saturating_duration_since(Instant::now())));
            if Instant::now() >= deadline {
                return Err(self.gave_up(retry));
            }
            pause = (pause * 2).clamp(Duration::from_millis(1), Duration::from_millis(200));
        }
    }

    fn gave_up(&self, retry: Retry) -> Error {
        let cause = match retry {
            Retry::Redirected => io::Error::other("its nodes do not agree on their slots"),
            Retry::Transient(error) => error,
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
    ) -> Result<Option<Retry>> {
        let mut shares = BTreeMap::<usize, Vec<Pending>>::new();
        for (index, asked) in pending.drain(..) {
            let node = asked.unwrap_or(self.owners[usize::from(requests[index].slot)]);
            shares.entry(node).or_default().push((index, asked));
        }
        let writes = |share: &[Pending]| share.iter().any(|&(index, _)| requests[index].writes);
        let sent: Vec<_> = shares
            .iter()
            .map(|(&node, share)| self.send(node, requests, share, writes(share)))
            .collect();
        // Every reply is read before any failure is returned, so that none is left for a later call.
        let received: Vec<_> = shares
            .iter()
            .zip(sent)
            .map(|((&node, share), sent)| {
                let received = sent.and_then(|waits| self.receive(node, share, waits));
                received.map_err(|failure| self.lost(node, failure))
            })
            .collect();
        let mut failure = None;
        for ((node, share), received) in shares.into_iter().zip(received) {
            let (values, replicated) = match received {
                Ok(received) => received,
                Err(error) => {
                    failure = Some(error?);
                    pending.extend(share.into_iter().map(|(index, _)| (index, None)));
                    continue;
                }
            };
            let unfit = self.expect_fit(node, writes(&share)).err();
            let unfit = unfit.map(|failure| self.lost(node, failure)).transpose()?;
            let needed = self.replicas_needed(node);
            for ((index, _), value) in share.into_iter().zip(values) {
                let refusal =
                    if let Value::ServerError(error) = &value { Some(error) } else { None };
                if let Some(asked) =
                    refusal.and_then(|error| self.redirect(node, requests[index].slot, error))
                {
                    pending.push((index, asked));
                    continue;
                }
                let reason = match refusal {
                    _ if unfit.is_some() => String::new(),
                    Some(error) if TRANSIENT.contains(&error.code()) => {
                        if FAILOVER.contains(&error.code()) {
                            self.nodes[node].disconnect();
                        }
                        error.to_string()
                    }
                    None if requests[index].writes && replicated < needed => {
                        format!("fewer than {needed} of its replicas have the change")
                    }
                    _ => {
                        replies[index] = value;
                        continue;
                    }
                };
                let (host, port) = &self.nodes[node].address;
                let reason = format!("{host}:{port}: {reason}");
                failure = Some(io::Error::new(ErrorKind::ResourceBusy, reason));
                pending.push((index, None));
            }
            failure = unfit.or(failure);
        }
        Ok(failure.map(Retry::Transient).or((!pending.is_empty()).then_some(Retry::Redirected)))
    }

    /// Fails unless the node's replies can be believed: it is a primary, or a replica that may be read.
    fn expect_fit(&mut self, node: usize, writes: bool) -> Result<(), Failure> {
        let Some(status) = &self.nodes[node].status else { return Ok(()) };
        let reads_replica = self.locator.allows_replica && !self.is_cluster;
        let reason = match status.replication {
            Replication { primary: None, .. } => match self.successor(node) {
                Some((host, port)) => {
                    format!("it is no longer the primary: its replica {host}:{port} has taken over")
                }
                None => return Ok(()),
            },
            _ if writes || self.is_cluster => "it is a replica; name its primary".into(),
            _ if !reads_replica => {
                "it is a replica, which may lack recent keys; name its primary, \
                                    or add allow=replica to the locator"
                    .into()
            }
            Replication { is_link_up: true, .. } => return Ok(()),
            _ => "it is a replica whose link to its primary is down".into(),
        };
        let may_pass = self.known.has_served.load(Relaxed) && !(reads_replica && writes);
        if self.is_cluster || may_pass {
            return Err(io::Error::new(ErrorKind::ResourceBusy, reason).into());
        }
        let (host, port) = &self.nodes[node].address;
        Err(Failure::Fatal(self.locator.refused(format!("{host}:{port}: {reason}"))))
    }

    /// Fails if the node has no `WAIT`, which must be known before it is sent a write.
    fn expect_wait(&mut self, node: usize) -> Result<(), Failure> {
        if self.nodes[node].takes_wait {
            return Ok(());
        }
        match self.connection(node)?.call(redis::cmd("WAIT").arg(0).arg(1))? {
            reply if is_unavailable(&reply) => {
                let (host, port) = &self.nodes[node].address;
                Err(Failure::Fatal(self.locator.refused(format!(
                    "{host}:{port} refused WAIT, by which writes wait for its replicas; allow the \
                     command, or add wait=0 to the locator"
                ))))
            }
            reply => {
                self.nodes[node].takes_wait = matches!(reply, Value::Int(_));
                Ok(())
            }
        }
    }

    /// Says whether `WAIT` was sent too.
    fn send(
        &mut self,
        node: usize,
        requests: &[Request],
        share: &[Pending],
        writes: bool,
    ) -> Result<bool, Failure> {
        self.connection(node)?;
        // A replica can be set to take writes. One in a cluster redirects them.
        let status = self.nodes[node].status.as_ref();
        if writes && !self.is_cluster && status.is_some_and(|own| own.replication.primary.is_some())
        {
            self.expect_fit(node, true)?;
        }
        let mut packed = Vec::new();
        for &(index, asked) in share {
            if asked.is_some() {
                redis::cmd("ASKING").write_packed_command(&mut packed);
            }
            requests[index].command.write_packed_command(&mut packed);
        }
        let replicas = if writes { self.replicas_needed(node) } else { 0 };
        if replicas > 0 {
            self.expect_wait(node)?;
            let millis = self.node_timeout().as_millis() as u64 / 2;
            redis::cmd("WAIT").arg(replicas).arg(millis).write_packed_command(&mut packed);
        }
        packed.extend(ASK_STATUS);
        self.writes_sent += u64::from(writes);
        self.connection(node)?.send(&packed)?;
        Ok(replicas > 0)
    }

    /// The replies, and how many replicas are known to have the writes.
    fn receive(
        &mut self,
        node: usize,
        share: &[Pending],
        waits: bool,
    ) -> Result<(Vec<Value>, usize), Failure> {
        let connection = self.connection(node)?;
        let mut values = Vec::with_capacity(share.len());
        for (_, asked) in share {
            if asked.is_some() {
                connection.receive()?;
            }
            values.push(connection.receive()?);
        }
        // A primary that has become a replica refuses to wait.
        let replicated =
            if waits { usize::from_redis_value(connection.receive()?).unwrap_or(0) } else { 0 };
        let replication = match connection.receive()? {
            Value::BulkString(info) => str::from_utf8(&info).ok().and_then(Replication::read),
            _ => None,
        };
        // Logging in again finds out why.
        let replication = replication.ok_or_else(|| io::Error::other("it did not answer INFO"))?;
        if values
            .iter()
            .any(|value| matches!(value, Value::ServerError(error) if error.code() == "NOSCRIPT"))
        {
            for script in scripts::ALL_LOADED {
                connection.call(redis::cmd("SCRIPT").arg("LOAD").arg(script.text))?;
            }
        }
        if let Some(status) = &mut self.nodes[node].status
            && status.replication != replication
        {
            status.replication = replication;
            self.changes += 1;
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
            self.changes += 1;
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
