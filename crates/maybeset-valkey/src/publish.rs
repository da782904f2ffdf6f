//! Putting a new version in place.
//!
//! Its keys are made under an id that no reader knows, and on a lease, so that they go by themselves
//! if the client does. One script then makes it the current version.

use std::io::Read;
use std::time::{Duration, Instant};

use maybeset::integration::sharded::{
    Contents, Layer, MAX_SHARDS, ShardedSpec, StreamReader, random_id,
};
use maybeset::{Kind, Options, Result};

use crate::download::IN_FLIGHT;
use crate::request::{KeyName, Request};
use crate::scripts;
use crate::session::Session;
use crate::shard::{LAYERS, list};
use crate::slots::spread;
use crate::version::{IndexedLayer, RETIRED, VERSION, Version};

const LEASE: Duration = Duration::from_secs(60);
pub(crate) const LEASE_MILLIS: u64 = LEASE.as_millis() as u64;

/// With this many shards for each primary, none has more than an eighth over its share.
const SHARDS_FOR_A_PRIMARY: u64 = 8;
/// A slot moves as a whole, so no shard starts out larger than this.
const SHARD_BYTES: u64 = 64 << 20;

/// A version that is being written.
struct Staging<'a> {
    session: &'a mut Session,
    version: &'a Version,
    /// Its keys so far, each with the time at which it is to expire in the end.
    keys: Vec<(KeyName, Option<u64>)>,
    unsent: Vec<Request>,
    unsent_bytes: u64,
    renewed: Instant,
}

impl Session {
    /// The shards for a filter whose options name no count. One that grows keeps its count for life,
    /// so it has several even on a single server.
    fn default_shards(&mut self, kind: Kind, layers: &[Layer]) -> Result<u64> {
        let primaries = self.nodes.primaries()?.len() as u64;
        let for_nodes = if self.nodes.is_cluster || kind.grows() {
            SHARDS_FOR_A_PRIMARY * primaries
        } else {
            1
        };
        let for_size = layers.iter().map(Layer::bytes).sum::<u64>().div_ceil(SHARD_BYTES);
        Ok(for_nodes.max(for_size).next_power_of_two().min(MAX_SHARDS))
    }

    /// The layers that a filter with these contents will have at once.
    fn planned(spec: &ShardedSpec, contents: &Contents) -> Result<Vec<Layer>> {
        let mut layers: Vec<Layer> = contents.layers.iter().map(|&(layer, _)| layer).collect();
        if spec.kind() == Kind::Window {
            // Five live generations, and one that is about to be freed.
            let head = spec.next_layer(1, &[])?;
            layers.resize(layers.len().max(6), head);
        }
        Ok(layers)
    }

    /// The options with a count of shards that suits the servers, unless they name one.
    pub(crate) fn with_default_shards(&mut self, options: &Options) -> Result<Options> {
        let spec = ShardedSpec::new(options)?;
        let planned = Self::planned(&spec, &spec.blank()?)?;
        let shards =
            spec.shards_asked().map_or_else(|| self.default_shards(spec.kind(), &planned), Ok)?;
        Ok(options.clone().shards(shards as u32))
    }

    /// A version for these contents, if the servers have room for it.
    pub(crate) fn plan(
        &mut self,
        spec: ShardedSpec,
        shards: Option<u64>,
        contents: &Contents,
    ) -> Result<Version> {
        if self.current()?.is_none() {
            self.expect_no_eviction()?;
        }
        let planned = Self::planned(&spec, contents)?;
        let wanted = shards.map_or_else(|| self.default_shards(spec.kind(), &planned), Ok)?;
        let shards =
            contents.layers.iter().map(|(layer, _)| layer.most_shards()).fold(wanted, u64::min);
        let id = random_id()?[..16].to_owned();
        let start = usize::from_str_radix(&id[..4], 16).unwrap_or(0);
        let tags = spread(&self.nodes.primaries()?, shards as usize, start);
        let version = Version::new(&self.locator, id, spec, contents.may_have_lost_writes, tags);
        let needs =
            (0..shards as usize).flat_map(|shard| planned.iter().map(move |&layer| (shard, layer)));
        self.expect_room(&version, &needs.collect::<Vec<_>>())?;
        Ok(version)
    }

    /// Publishes a filter with these contents, and with the `bits` or else none set.
    pub(crate) fn publish(
        &mut self,
        spec: ShardedSpec,
        shards: Option<u64>,
        contents: &Contents,
        bits: Option<StreamReader<'_, &mut dyn Read>>,
        replace: bool,
    ) -> Result<()> {
        let refuse_if_there = |session: &mut Self| match !replace && session.current()?.is_some() {
            true => Err(session.locator.exists()),
            false => Ok(()),
        };
        refuse_if_there(self)?;
        // A client that was stopped may have left an old version in the room that this one needs.
        self.sweep()?;
        if self.current()?.is_none() {
            self.deal_with_remains(replace)?;
        }
        let published = self.plan(spec, shards, contents).and_then(|version| {
            let mut staging = Staging {
                session: self,
                version: &version,
                keys: Vec::new(),
                unsent: Vec::new(),
                unsent_bytes: 0,
                renewed: Instant::now(),
            };
            let result =
                staging.write(contents, bits).and_then(|()| staging.commit(contents, replace));
            // What cannot be cleared up now is left to the lease.
            if result.is_err() && staging.abandon().is_ok_and(|was_published| was_published) {
                return Ok(());
            }
            result
        });
        match published {
            Ok(()) => self.sweep(),
            Err(error @ maybeset::Error::Io { .. }) => Err(error),
            // The winner of a race takes the losers' keys, and maybe their room.
            Err(error) => refuse_if_there(self).and(Err(error)),
        }
    }
}

impl Staging<'_> {
    fn write(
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

    fn commit(&mut self, contents: &Contents, replace: bool) -> Result<()> {
        // It comes before the keys are checked, so that a server which restarts after that is not in it.
        let history = self.session.new_history(self.version, contents.may_have_lost_writes)?;
        let Session { nodes, meta, locator, .. } = &mut *self.session;
        // From here on, only the metadata can lead another client to these keys.
        nodes.ask_one::<()>(Request::write("PERSIST", meta))?;
        let keep = |(key, expiry): &(KeyName, Option<u64>)| {
            let request = Request::script(scripts::KEEP, key, &[]);
            request.arg(expiry.map_or_else(String::new, |time| time.to_string()))
        };
        let whole =
            !nodes.ask::<bool>(&self.keys.iter().map(keep).collect::<Vec<_>>())?.contains(&false);
        let switch = Request::script(scripts::SWITCH, meta, &[])
            .arg(&self.version.id)
            .arg(if replace { "*" } else { "" })
            .arg(contents.lengths)
            .arg(history.to_string());
        if whole && nodes.ask_one::<bool>(switch)? {
            return Ok(());
        }
        Err(locator.refused("the copy was overtaken by another or by a delete, or its keys were evicted; nothing was published"))
    }

    /// Deletes what was written, unless it turns out to have been published, which it then says.
    fn abandon(&mut self) -> Result<bool> {
        let (Session { nodes, meta, .. }, id) = (&mut *self.session, &self.version.id);
        // Clearing up need not wait for replicas, whose absence may be why this failed.
        let alone = |request| Request { writes: false, ..request };
        if !nodes.ask_one::<bool>(alone(Request::script(scripts::ABANDON, meta, &[]).arg(id)))? {
            return Ok(!self.session.nodes.waits());
        }
        let requests: Vec<_> =
            self.keys.iter().map(|(key, _)| Request::read("UNLINK", key)).collect();
        nodes.ask::<()>(&requests)?;
        nodes.ask_one::<()>(Request::read("HDEL", meta).arg(format!("{RETIRED}{id}")))?;
        Ok(false)
    }
}
