//! Writing a version that is not yet current, and switching to it.
//!
//! Its keys are made under an id that no reader knows, and on a lease, so that they go by themselves
//! if the client does. One script then makes it the current version.

use std::io::Read;
use std::time::{Duration, Instant};

use maybeset::integration::sharded::{Contents, Layer, StreamReader};
use maybeset::integration::{Holder, Trust};
use maybeset::{Kind, Result};

use crate::download::IN_FLIGHT;
use crate::history::History;
use crate::request::{KeyName, Request};
use crate::scripts;
use crate::session::Session;
use crate::shard::{LAYERS, list};
use crate::version::{IndexedLayer, RETIRED, VERSION, Version};

const LEASE: Duration = Duration::from_secs(60);
pub(crate) const LEASE_MILLIS: u64 = LEASE.as_millis() as u64;

/// Why a version is published.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// There must be no filter yet.
    Create,
    Replace,
    /// It is empty and has this trust. A rebuild goes on.
    Clear(Trust),
    /// It ends this rebuild, and has the keys of the first `replayed` entries of its records.
    Rebuild {
        id: Holder,
        replayed: u64,
    },
}

/// For how many milliseconds adds first wait while a rebuild's last records are stored. They go on after
/// that even if the rebuilder has died.
const FIRST_PAUSE: u64 = 1000;

/// A version that is being written.
pub(crate) struct Staging<'a> {
    session: &'a mut Session,
    version: &'a Version,
    /// Its keys so far, each with the time at which it is to expire in the end.
    keys: Vec<(KeyName, Option<u64>)>,
    unsent: Vec<Request>,
    unsent_bytes: u64,
    renewed: Instant,
    /// It has taken keys, and so may have layers that `keys` lacks.
    has_grown: bool,
}

impl<'a> Staging<'a> {
    pub(crate) fn new(session: &'a mut Session, version: &'a Version) -> Self {
        let (keys, unsent) = Default::default();
        Self {
            session,
            version,
            keys,
            unsent,
            unsent_bytes: 0,
            renewed: Instant::now(),
            has_grown: false,
        }
    }

    pub(crate) fn write(
        &mut self,
        contents: &Contents,
        mut bits: Option<StreamReader<'_, &mut dyn Read>>,
    ) -> Result<()> {
        let version = self.version;
        let lease = |key: &KeyName, command: &str| {
            Request::script(scripts::LEASE, key, &[]).arg(LEASE_MILLIS).arg(command)
        };
        let record = lease(&self.session.meta, "HSET").arg(format!("{VERSION}{}", version.id));
        self.session.nodes.ask_one::<()>(record.arg(version.to_record()?))?;

        // A window's file has its layers in any order. The one with room is its generation's last.
        let mut order: Vec<usize> = (0..contents.layers.len()).collect();
        if version.spec.kind() == Kind::Window {
            let layers = &contents.layers;
            order.sort_by_key(|&index| {
                (layers[index].0.role, layers[index].1 < layers[index].0.capacity())
            });
        }
        let layers: Vec<Layer> = order.iter().map(|&index| contents.layers[index].0).collect();
        let mut indexed: Vec<(usize, IndexedLayer)> =
            order.into_iter().zip(IndexedLayer::all(&layers)).collect();
        indexed.sort_by_key(|&(index, _)| index);

        for (shard, state) in (0..).zip(&version.states) {
            let request = lease(state, "HSET").arg(LAYERS).arg(list(layers.iter().copied()));
            let fills = indexed.iter().map(|&(index, indexed)| {
                (indexed.fill_field(), (contents.layers[index].1 + shard) / version.spec.shards())
            });
            self.add(state.clone(), None, 0, fills.fold(request, Request::arg))?;
        }
        // The states go first, since they are how another client would find the strings to delete.
        self.send()?;
        for (_, indexed) in &indexed {
            for (name, length) in
                (0..version.states.len()).flat_map(|shard| version.strings(shard, indexed))
            {
                let mut buffer = Vec::new();
                if let Some(bits) = &mut bits {
                    buffer = vec![0; length as usize];
                    bits.bits(&mut buffer)?;
                }
                let request = if buffer.iter().fold(0, |all, byte| all | byte) == 0 {
                    lease(&name, "SETRANGE").arg(length - 1).arg(&[0u8])
                } else {
                    Request::write("SET", &name).arg(buffer).arg("NX").arg("PX").arg(LEASE_MILLIS)
                };
                self.add(name, version.expiry(&indexed.layer), length, request)?;
            }
            if let Some(bits) = &mut bits {
                bits.end(&indexed.layer)?;
            }
        }
        self.send()
    }

    fn add(
        &mut self,
        key: KeyName,
        expiry: Option<u64>,
        bytes: u64,
        request: Request,
    ) -> Result<()> {
        if self.unsent_bytes + bytes > IN_FLIGHT {
            self.send()?;
        }
        self.keys.push((key, expiry));
        self.unsent.push(request);
        self.unsent_bytes += bytes;
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        if self.renewed.elapsed() > LEASE / 4 {
            self.renewed = Instant::now();
            let keys = self.keys.iter().map(|(key, _)| key).chain([&self.session.meta]);
            self.unsent
                .extend(keys.map(|key| Request::write("PEXPIRE", key).arg(LEASE_MILLIS).arg("XX")));
        }
        self.unsent_bytes = 0;
        self.session.nodes.ask::<()>(&std::mem::take(&mut self.unsent)).map(drop)
    }

    pub(crate) fn commit(&mut self, contents: &Contents, purpose: Purpose) -> Result<()> {
        let trust = match purpose {
            Purpose::Create | Purpose::Replace => Trust::Unknown,
            Purpose::Clear(trust) => trust,
            Purpose::Rebuild { .. } => Trust::Filled,
        };
        // It comes before the keys are checked, so that a server which restarts after that is not in it.
        let history =
            self.session.new_history(self.version, contents.may_have_lost_writes, trust)?;
        let Session { nodes, meta, .. } = &mut *self.session;
        // From here on, only the metadata can lead another client to these keys.
        nodes.ask_one::<()>(Request::write("PERSIST", meta))?;
        let keep = |(key, expiry): &(KeyName, Option<u64>)| {
            let request = Request::script(scripts::KEEP, key, &[]);
            request.arg(expiry.map_or_else(String::new, |time| time.to_string()))
        };
        let whole =
            !nodes.ask::<bool>(&self.keys.iter().map(keep).collect::<Vec<_>>())?.contains(&false);
        let switched = whole
            && match purpose {
                Purpose::Rebuild { id, replayed } => {
                    self.finish_rebuild(contents.lengths, &history, id, replayed)?
                }
                _ => {
                    let switch =
                        self.switch(purpose != Purpose::Create, contents.lengths, &history);
                    let keep = matches!(purpose, Purpose::Clear(_)).then_some("keep");
                    self.session.nodes.ask_one(switch.arg(keep))?
                }
            };
        if switched { Ok(()) } else { Err(self.session.locator.overtaken()) }
    }

    fn switch(&self, replace: bool, lengths: u64, history: &History) -> Request {
        Request::script(scripts::SWITCH, &self.session.meta, &[self.session.records_key()])
            .arg(&self.version.id)
            .arg(if replace { "*" } else { "" })
            .arg(lengths)
            .arg(history.to_string())
    }

    /// Stores the keys that were added during the upload, and switches once there are no more. It says
    /// `false` if the rebuild has ended.
    fn finish_rebuild(
        &mut self,
        mut lengths: u64,
        history: &History,
        id: Holder,
        mut replayed: u64,
    ) -> Result<bool> {
        // Adds wait only after most of them are stored.
        let mut pause = 0;
        while let Some(count) = self.session.close_records(id, pause)? {
            self.has_grown = true;
            lengths |= self.session.replay(self.version, replayed..count)?;
            replayed = count;
            let switch = self.switch(true, lengths, history).arg(id.to_string()).arg(count);
            match self.session.nodes.ask_one(switch)? {
                -1 => pause = (2 * pause).max(FIRST_PAUSE),
                switched => return Ok(switched > 0),
            }
        }
        Ok(false)
    }

    /// Deletes what was written, unless it turns out to have been published, which it then says.
    pub(crate) fn abandon(&mut self) -> Result<bool> {
        let (Session { nodes, meta, .. }, id) = (&mut *self.session, &self.version.id);
        // Clearing up need not wait for replicas, whose absence may be why this failed.
        let alone = |request| Request { writes: false, ..request };
        if !nodes.ask_one::<bool>(alone(Request::script(scripts::ABANDON, meta, &[]).arg(id)))? {
            return Ok(!self.session.nodes.waits());
        }
        if self.has_grown {
            self.session.drop_shards(self.version)?;
        }
        let Session { nodes, meta, .. } = &mut *self.session;
        let requests: Vec<_> =
            self.keys.iter().map(|(key, _)| Request::read("UNLINK", key)).collect();
        nodes.ask::<()>(&requests)?;
        nodes.ask_one::<()>(Request::read("HDEL", meta).arg(format!("{RETIRED}{id}")))?;
        Ok(false)
    }
}
