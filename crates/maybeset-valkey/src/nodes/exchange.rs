//! Sending each request to the node that has its slot, until it is answered.
//!
//! The redis crate's cluster client is of no use here: its pipelines take no scripts, and cannot follow
//! a write with `WAIT` on the same connection.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use maybeset::{Error, Result};
use redis::{FromRedisValue, RedisResult, Value};

use super::{Nodes, TRANSIENT};
use crate::request::Request;
use crate::scripts;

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
        let (mut pause, mut stale) = (Duration::ZERO, self.owners.is_empty());
        loop {
            let blocked = crate::sys::BlockedSignals::begin();
            let unreachable = if stale { self.locate()? } else { None };
            let retry = match unreachable {
                // If no node has ever answered, the locator is wrong and retrying will not help.
                Some(error)
                    if self.known.load().is_empty() && error.kind() != ErrorKind::ResourceBusy =>
                {
                    return Err(self.locator.failed("connect", error));
                }
                Some(error) => Some(Retry::Transient(error)),
                None => self.attempt(requests, &mut pending, &mut replies)?,
            };
            drop(blocked);
            let Some(retry) = retry else { return Ok(replies) };
            std::thread::sleep(pause);
            if Instant::now() > deadline {
                return Err(self.gave_up(retry));
            }
            pause = (pause * 2).clamp(Duration::from_millis(1), Duration::from_millis(200));
            stale = matches!(retry, Retry::Transient(_));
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
            for ((index, _), value) in share.into_iter().zip(values) {
                let (host, port) = &self.nodes[node].address;
                let mut busy = |reason: String| {
                    failure = Some(io::Error::new(
                        ErrorKind::ResourceBusy,
                        format!("{host}:{port}: {reason}"),
                    ));
                    pending.push((index, None));
                };
                match &value {
                    // Before any write has succeeded, this means that the locator names a replica.
                    Value::ServerError(error)
                        if error.code() == "READONLY" && !self.has_written =>
                    {
                        let reason = format!("{host}:{port} is a replica; name its primary");
                        self.nodes[node].disconnect();
                        return Err(self.locator.refused(reason));
                    }
                    Value::ServerError(error) if TRANSIENT.contains(&error.code()) => {
                        busy(error.to_string());
                        if FAILOVER.contains(&error.code()) {
                            self.nodes[node].disconnect();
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
        Ok(failure.map(Retry::Transient).or((!pending.is_empty()).then_some(Retry::Redirected)))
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
            let millis = self.node_timeout().as_millis() as u64 / 2;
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
