//! A shard's claims: their tickets, their holders and their leases. `claims.lua` does the same, and says how.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use maybeset::integration::sharded::Fingerprint;
use valkey_module::{ValkeyError, ValkeyResult, ValkeyString};

use crate::call::{Call, doubles, pack, whole};
use crate::keys::{Constant, Key, decimal, replay, text};
use crate::tables::{FREE, OWN, TAKEN, Tables};

/// What replicas and the append-only file get. It uses the module where that is loaded.
static REPLAY: Constant = Constant::new(concat!(
    "if redis.pcall('MAYBESET.HOLD', KEYS[1], KEYS[2], unpack(ARGV)) == 1 then return end\n",
    include_str!("../../maybeset-valkey/src/scripts/hold.lua"),
    "hold(KEYS[1], KEYS[2], ('1'):rep(#ARGV[1] / 10), ARGV[1], ARGV[2], tonumber(ARGV[3]), '')"
));

pub const DAMAGED: ValkeyError = ValkeyError::Str("ERR a key holds what maybeset did not write");

/// The field of a shard's state that has the end of the last lease.
pub static CLAIMED_UNTIL: Constant = Constant::new("claimed_until");
static TABLES: Constant = Constant::new("tables");
const HOLDER_BYTES: usize = 32;

fn record(start: &[u8], numbers: &[f64]) -> ValkeyString {
    let mut record = start.to_vec();
    pack(numbers, &mut record);
    text(record)
}

/// Puts keys in the newest table under the next ticket if they are [`FREE`], as [`Tables::hold`] does, and gives
/// their count.
pub fn take(
    [held, claims]: [&mut Key<'_>; 2],
    tables: &Tables,
    keys: (&[Fingerprint], &mut [u8]),
    mut of_ticket: impl FnMut(&Key<'_>, u64) -> u8,
) -> ValkeyResult<u64> {
    let (bytes, mut taken) = (held.bytes_mut().ok_or(DAMAGED)?, Vec::with_capacity(keys.0.len()));
    let done = tables.hold(bytes, keys, |ticket| of_ticket(claims, ticket), Some(&mut taken));
    if let (Some(newest), [_, ..]) = (tables.list.last(), &taken[..]) {
        let mut table = Vec::new();
        newest.pack(&mut table);
        let arguments = [&text(taken.as_flattened()), &text(table), &decimal(tables.next_ticket)];
        replay(&REPLAY, &[held, claims], &arguments);
    }
    done.map(|()| taken.len() as u64).ok_or(DAMAGED)
}

pub struct Claims<'a, 'b> {
    held: &'b mut Key<'a>,
    claims: &'b mut Key<'a>,
    leases: &'b mut Key<'a>,
    tables: Tables,
    were_claims: bool,
    now: u64,
}

impl<'a, 'b> Claims<'a, 'b> {
    /// Reads the tables, and ends the claims whose leases have run out.
    pub fn load(keys: &'b mut [Key<'a>], now: u64) -> ValkeyResult<Self> {
        let present = keys.iter().filter(|key| key.exists()).count();
        if present < keys.len() {
            // If one key was evicted, the claims are over, and their commits will say so.
            keys.iter_mut().for_each(Key::unlink);
        }
        let [held, claims, leases] = keys else { return Err(ValkeyError::WrongArity) };
        let tables = match claims.exists() {
            true => {
                claims.field(&TABLES).and_then(|packed| Tables::read(&packed)).ok_or(DAMAGED)?
            }
            false => Tables::default(),
        };
        let mut loaded = Self { held, claims, leases, tables, were_claims: present > 0, now };
        while let Some((holder, _)) = loaded.leases.highest_up_to(now as f64) {
            // The loop must end even if a holder has a lease and nothing else.
            if loaded.ends(&holder)?.is_none() {
                loaded.leases.remove_member(&holder);
            }
            loaded.end(&holder, f64::INFINITY)?;
        }
        Ok(loaded)
    }

    /// Writes the tables back. The keys expire with the last lease, so that dead holders leave nothing.
    pub fn save(self, state: &mut Key<'_>) {
        if self.tables.list.is_empty() && !self.were_claims {
            return;
        }
        let Some((_, last)) = self.leases.highest_up_to(f64::INFINITY) else {
            self.held.unlink();
            self.claims.unlink();
            return state.remove_field(&CLAIMED_UNTIL);
        };
        self.claims.set_fields(&[[&TABLES, &text(self.tables.pack())]]);
        state.set_fields(&[[&CLAIMED_UNTIL, &decimal(last as u64)]]);
        [self.held, self.claims, self.leases]
            .into_iter()
            .for_each(|key| key.expire_at(last as u64));
    }

    /// A holder's oldest and newest tickets.
    fn ends(&self, holder: &ValkeyString) -> ValkeyResult<Option<(u64, u64)>> {
        let read = |ends: ValkeyString| {
            let ([oldest, newest], _) = doubles(&ends)?;
            whole(oldest).zip(whole(newest))
        };
        self.claims.field(holder).map(|ends| read(ends).ok_or(DAMAGED)).transpose()
    }

    /// A ticket's claim, its table's first ticket, its keys, and its holder's next ticket.
    fn ticket(&self, ticket: &ValkeyString) -> ValkeyResult<[f64; 4]> {
        let read = |record: ValkeyString| Some(doubles(record.get(HOLDER_BYTES..)?)?.0);
        self.claims.field(ticket).and_then(read).ok_or(DAMAGED)
    }

    /// Ends a holder's claims up to a number, and says whether it had the one with that number.
    pub fn end(&mut self, holder: &ValkeyString, last: f64) -> ValkeyResult<bool> {
        let Some((mut ticket, newest)) = self.ends(holder)? else { return Ok(false) };
        let mut had = false;
        while ticket > 0 {
            let field = decimal(ticket);
            let [number, first, count, following] = self.ticket(&field)?;
            if number > last {
                break;
            }
            self.tables.count_ended(first as u64, count as u64);
            self.claims.remove_field(&field);
            (ticket, had) = (following as u64, had || number == last);
        }
        if ticket > 0 {
            self.claims.set_fields(&[[holder, &record(&[], &[ticket as f64, newest as f64])]]);
        } else {
            self.claims.remove_field(holder);
            self.leases.remove_member(holder);
        }
        Ok(had)
    }

    /// Starts a holder's lease again, if it has claims.
    pub fn renew(&mut self, holder: &ValkeyString, lease: u64) {
        if self.claims.field(holder).is_some() {
            self.leases.set_score(holder, self.now + lease);
        }
    }

    /// Turns the answer [`FREE`] to [`TAKEN`] for each key that is held.
    pub fn look_up(
        &mut self,
        fingerprints: &[Fingerprint],
        answers: &mut [u8],
    ) -> ValkeyResult<()> {
        let Some(held) = self.held.bytes_mut() else { return Ok(()) };
        let mut tickets = Tickets::new(None, None);
        let of_ticket = |ticket| tickets.answer(self.claims, ticket);
        self.tables.hold(held, (fingerprints, answers), of_ticket, None).ok_or(DAMAGED)
    }

    /// Holds the keys whose answers are [`FREE`], unless they are held. It says `false` if there is no room.
    pub fn hold(
        &mut self,
        call: &Call<'_>,
        holder: &ValkeyString,
        answers: &mut [u8],
    ) -> ValkeyResult<bool> {
        let ends = self.ends(holder)?;
        let Some(table) = self.tables.make_room(answers.len() as u64) else { return Ok(false) };
        self.held.lengthen(table.end());
        // Besides the tickets, the hash has the tables and a field for each holder.
        let has_all = |&(oldest, newest): &(u64, u64)| {
            self.leases.len() == 1 && self.claims.len() + oldest == 3 + newest
        };
        let all = ends.filter(has_all).map(|(oldest, newest)| oldest..=newest);
        let mut tickets = Tickets::new(Some(call.holder), all);
        let of_ticket = |claims: &Key<'_>, ticket| tickets.answer(claims, ticket);
        let count =
            take([self.held, self.claims], &self.tables, (call.fingerprints, answers), of_ticket)?;
        if count == 0 {
            return Ok(true);
        }

        let ticket = self.tables.next_ticket;
        self.tables.count_taken(count);
        if let Some((_, newest)) = ends {
            let field = decimal(newest);
            let [number, first, count, _] = self.ticket(&field)?;
            self.claims
                .set_fields(&[[&field, &record(holder, &[number, first, count, ticket as f64])]]);
        }
        let oldest = ends.map_or(ticket, |(oldest, _)| oldest);
        self.claims.set_fields(&[
            [
                &decimal(ticket),
                &record(holder, &[call.claim, table.first as f64, count as f64, 0.0]),
            ],
            [holder, &record(&[], &[oldest as f64, ticket as f64])],
        ]);
        Ok(true)
    }
}

/// Whose the tickets are that one call meets.
struct Tickets<'a> {
    holder: Option<&'a [u8; HOLDER_BYTES]>,
    /// The live tickets, if they are all the holder's and have no gaps. A run that keeps its claims until its
    /// end meets another ticket for almost every repeated key, and this spares it reading them.
    all: Option<RangeInclusive<u64>>,
    known: HashMap<u64, u8>,
}

impl<'a> Tickets<'a> {
    fn new(holder: Option<&'a [u8; HOLDER_BYTES]>, all: Option<RangeInclusive<u64>>) -> Self {
        Self { holder, all, known: HashMap::new() }
    }

    fn answer(&mut self, claims: &Key<'_>, ticket: u64) -> u8 {
        if let Some(all) = &self.all {
            return if all.contains(&ticket) { OWN } else { FREE };
        }
        *self.known.entry(ticket).or_insert_with(|| match claims.field(&decimal(ticket)) {
            Some(record) if self.holder.is_some_and(|holder| record.starts_with(holder)) => OWN,
            Some(_) => TAKEN,
            None => FREE,
        })
    }
}
