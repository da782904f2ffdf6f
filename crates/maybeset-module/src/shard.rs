//! A call that stores or claims keys in a shard's last layer, and that may come twice. `call.lua`, `put.lua` and
//! `claim.lua` do the same.

use std::time::{SystemTime, UNIX_EPOCH};

use valkey_module::{
    CallOptionsBuilder, CallReply, CallResult, Context, ValkeyError, ValkeyResult, ValkeyString,
    ValkeyValue,
};

use crate::bits;
use crate::call::{Action, Call, doubles, pack};
use crate::claims::{CLAIMED_UNTIL, Claims, DAMAGED};
use crate::keys::{Constant, HASH, Key, SORTED_SET, STRING, decimal, text};
use crate::tables::{FREE, TAKEN};

static LAYERS: Constant = Constant::new("layers");

/// In seconds: twice the longest that a client may retry.
const KEEP_RECEIPTS: f64 = 1200.0;

/// Why a call stored and claimed nothing. It gets this number in place of its answers.
enum Declined {
    LayersChanged = 0,
    MissingString = -1,
    NeedsFingerprints = -2,
    TooManyClaims = -3,
}

/// The answers, and how many keys were stored.
type Outcome = ValkeyResult<Result<(Vec<u8>, u64), Declined>>;

struct Shard<'a, 'b> {
    state: &'b mut Key<'a>,
    /// There are three, or none if the call does not name them.
    claim_keys: &'b mut [Key<'a>],
    strings: &'b mut [Key<'a>],
    /// In milliseconds since 1970.
    now: u64,
}

/// Runs `MAYBESET.CLAIM` or `MAYBESET.ADD`. They are two so that a server at its limit refuses only the first.
pub fn run(context: &Context, arguments: &[ValkeyString], is_claim: bool) -> ValkeyResult {
    let [_, call, probes, layers, fill_field, receipt_field, names @ ..] = arguments else {
        return Err(ValkeyError::WrongArity);
    };
    let call = Call::read(call, probes).filter(|call| is_claim == (call.action == Action::Claim));
    let call = call.ok_or(ValkeyError::Str("ERR the call makes no sense"))?;
    let kinds: &[isize] =
        if call.names_claims { &[HASH, STRING, HASH, SORTED_SET] } else { &[HASH] };
    if names.len() < kinds.len() + usize::from(call.keys() > 0) {
        return Err(ValkeyError::WrongArity);
    }
    let kind = |index| kinds.get(index).copied().unwrap_or(STRING);
    let mut keys = Key::open_all(context, names, true, kind)?;
    let (state, rest) = keys.split_first_mut().ok_or(ValkeyError::WrongArity)?;
    let (claim_keys, strings) = rest.split_at_mut(kinds.len() - 1);
    let declined = |why: Declined| Ok(ValkeyValue::Integer(why as i64));

    let receipt = state.field(receipt_field);
    if let Some(receipt) = &receipt {
        let ([_, last], answers) = doubles(receipt).ok_or(DAMAGED)?;
        if last > call.number {
            return declined(Declined::LayersChanged);
        }
        if last == call.number {
            // It writes all the same, as WAIT would otherwise have nothing to wait for.
            state.set_fields(&[[receipt_field, receipt]]);
            return Ok(ValkeyValue::StringBuffer(answers.into()));
        }
    }
    if state.field(&LAYERS).as_deref() != Some(layers) {
        return declined(Declined::LayersChanged);
    }
    if !strings.iter().all(Key::exists) {
        return declined(Declined::MissingString);
    }

    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as u64;
    let fill = number_in(state, fill_field)?.unwrap_or(0);
    let mut shard = Shard { state, claim_keys, strings, now };
    let outcome = if is_claim { shard.claim(&call) } else { shard.add(&call, probes, fill) };
    let (answers, count) = match outcome? {
        Ok(done) => done,
        Err(why) => return declined(why),
    };

    let (seconds, mut kept) = (now as f64 / 1000.0, Vec::with_capacity(16 + answers.len()));
    pack(&[seconds, call.number], &mut kept);
    kept.extend_from_slice(&answers);
    let fields = [[receipt_field, &text(kept)], [fill_field, &decimal(fill.saturating_add(count))]];
    state.set_fields(&fields[..1 + usize::from(count > 0)]);
    if receipt.is_none() {
        drop(keys);
        clear_receipts(context, &names[..1], seconds - KEEP_RECEIPTS)?;
    }
    Ok(ValkeyValue::StringBuffer(answers))
}

fn number_in(state: &Key<'_>, field: &ValkeyString) -> ValkeyResult<Option<u64>> {
    state.field(field).map(|number| number.parse_unsigned_integer().or(Err(DAMAGED))).transpose()
}

/// Each new client clears up after a few that have gone. The state must not be open, as a command reads it.
fn clear_receipts(context: &Context, state: &[ValkeyString], before: f64) -> ValkeyResult<()> {
    let (arguments, options) =
        ([&state[0], &text("8"), &text("WITHVALUES")], CallOptionsBuilder::new());
    let sample: CallResult = context.call_ext("HRANDFIELD", &options.build(), &arguments[..]);
    let CallReply::Array(sample) = sample? else { return Ok(()) };
    let (mut sample, mut state) = (sample.iter(), Key::open_all(context, state, true, |_| HASH)?);
    while let (Some(Ok(CallReply::String(field))), Some(Ok(CallReply::String(value)))) =
        (sample.next(), sample.next())
    {
        let is_old = doubles(value.as_bytes()).is_some_and(|([time], _)| time < before);
        if is_old && field.as_bytes().starts_with(b"receipt:") {
            state[0].remove_field(&text(field.as_bytes()));
        }
    }
    Ok(())
}

impl Shard<'_, '_> {
    /// Inserts or commits keys. `probes` are the call's, as the server holds them.
    fn add(&mut self, call: &Call<'_>, probes: &ValkeyString, fill: u64) -> Outcome {
        let claimed_until = number_in(self.state, &CLAIMED_UNTIL)?;
        let has_claims = claimed_until.is_some_and(|until| until > self.now);
        if claimed_until.is_some() && !has_claims {
            self.state.remove_field(&CLAIMED_UNTIL);
        }
        if has_claims && !call.names_claims {
            return Ok(Err(Declined::NeedsFingerprints));
        }
        let room = call.limit.saturating_sub(fill);
        let stored = if has_claims && !call.fingerprints.is_empty() {
            self.set_beside_claims(call, room)?
        } else {
            bits::set(self.strings, probes, call.per_key, room)
        };
        let Some((mut answers, count)) = stored else { return Ok(Err(Declined::MissingString)) };
        if call.action == Action::LastCommit && answers.len() == call.keys() {
            let mut claims = Claims::load(self.claim_keys, self.now)?;
            answers.push(if claims.end(&text(call.holder), call.claim)? { b'y' } else { b'n' });
            claims.save(self.state);
        }
        Ok(Ok((answers, count)))
    }

    fn set_beside_claims(
        &mut self,
        call: &Call<'_>,
        room: u64,
    ) -> ValkeyResult<Option<(Vec<u8>, u64)>> {
        let (mut claims, mut answers) =
            (Claims::load(self.claim_keys, self.now)?, vec![FREE; call.keys()]);
        claims.look_up(call.fingerprints, &mut answers)?;
        claims.save(self.state);
        let is_stored = |answer: u8| call.action == Action::Insert || answer == FREE;
        let chosen = bits::select(call.probes, call.key_bytes(), &answers, is_stored);
        let Some((stored, count)) = bits::set(self.strings, &chosen, call.per_key, room) else {
            return Ok(None);
        };
        // The answers end at the first key that did not fit.
        let mut stored = stored.into_iter();
        let answers = answers.into_iter().map_while(|answer| match is_stored(answer) {
            true => stored.next().map(|new| if answer == TAKEN { TAKEN } else { new }),
            false => Some(answer),
        });
        Ok(Some((answers.collect(), count)))
    }

    /// Holds the keys that are neither in the layer nor held, and starts the holder's lease again.
    fn claim(&mut self, call: &Call<'_>) -> Outcome {
        let Some(mut answers) = bits::absent(self.strings, call.probes, call.per_key) else {
            return Ok(Err(Declined::MissingString));
        };
        let (mut claims, holder) = (Claims::load(self.claim_keys, self.now)?, text(call.holder));
        let has_room = !answers.contains(&FREE) || claims.hold(call, &holder, &mut answers)?;
        if has_room {
            claims.renew(&holder, call.lease);
        }
        claims.save(self.state);
        Ok(if has_room { Ok((answers, 0)) } else { Err(Declined::TooManyClaims) })
    }
}
