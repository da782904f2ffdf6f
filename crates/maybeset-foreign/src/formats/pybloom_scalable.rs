//! pybloom_live's scalable filter: its settings, the lengths of its stages, and those as plain filters.

use std::io::{self, Write};

use maybeset::{Info, Kind, Result};

use super::pybloom::{self, HEADER_BYTES, Pybloom};
use super::{Format, is_rate};
use crate::formats::source::Source;
use crate::layout::{Layout, Plain, Stage};

/// With the least growth that the tool offers, 64 stages would hold 2^64 keys.
const MAX_STAGES: u32 = 4096;

/// An empty file has no stage whose length could bear out the size that its settings ask for.
const MAX_UNMADE_BITS: f64 = (1u64 << 33) as f64;

pub(super) struct Scalable {
    format: Format,
    /// Each stage has this many times the capacity of the one before, and `ratio` times its rate.
    growth: u32,
    ratio: f64,
    capacity: u64,
    rate: f64,
    stages: Vec<Plain<Pybloom>>,
}

/// A plain file starts with a rate. The same bytes of a scalable one are a negative number.
pub(super) fn read_either(source: &mut Source<'_>) -> Result<Box<dyn Layout>> {
    let length = source.left;
    let start: [u8; 8] = source.take()?;
    if is_rate(f64::from_le_bytes(start)) {
        return Ok(Box::new(pybloom::read(source, f64::from_le_bytes(start), length)?));
    }
    // The growth takes four of those bytes, and the ratio starts with the other four.
    let [a, b, c, d, e, f, g, h] = start;
    let [i, j, k, l] = source.take()?;
    let (growth, ratio) =
        (u32::from_le_bytes([a, b, c, d]), f64::from_le_bytes([e, f, g, h, i, j, k, l]));
    if !(1..=1 << 16).contains(&growth) || !is_rate(ratio) {
        return Err(source.wrong("it starts as neither a plain filter nor a scalable one does"));
    }
    let (capacity, rate) = (u64::from_le_bytes(source.take()?), f64::from_le_bytes(source.take()?));
    source.expect(capacity > 0, "capacity", capacity)?;
    source.expect(is_rate(rate * ratio), "rate", format!("{rate:?}"))?;
    let count = u32::from_le_bytes(source.take()?);
    source.expect(count <= MAX_STAGES, "number of stages", count)?;
    let is_modest = source
        .format
        .textbook_bits(capacity, rate * ratio)
        .is_ok_and(|bits| bits <= MAX_UNMADE_BITS);
    source.expect(
        count > 0 || is_modest,
        "first stage",
        "over the limit of 1 GiB for an empty file",
    )?;
    let lengths =
        (0..count).map(|_| source.take().map(u64::from_le_bytes)).collect::<Result<Vec<_>>>()?;
    let sum = lengths.iter().fold(0, |sum: u64, &length| sum.saturating_add(length));
    source.expect(sum == source.left, "stages", format!("{sum} bytes, and not {}", source.left))?;
    let stage = |length| {
        let rate = f64::from_le_bytes(source.take()?);
        pybloom::read(source, rate, length)
    };
    let stages = lengths.into_iter().map(stage).collect::<Result<_>>()?;
    Ok(Box::new(Scalable { format: source.format, growth, ratio, capacity, rate, stages }))
}

impl Scalable {
    /// With the tool's defaults.
    pub(super) fn new(format: Format, capacity: u64, rate: f64) -> Self {
        Self { format, growth: 4, ratio: 0.9, capacity, rate, stages: Vec::new() }
    }

    fn stage_with_room(&mut self) -> Result<&mut Plain<Pybloom>> {
        let next = match self.stages.last().map(|last| &last.stage) {
            None => Some((self.capacity, self.rate)),
            Some(last) if last.count < last.capacity => None,
            Some(last) => Some((last.capacity.saturating_mul(self.growth.into()), last.rate)),
        };
        if let Some((capacity, rate)) = next {
            if self.stages.len() == MAX_STAGES as usize {
                return Err(maybeset::Error::Full { capacity: self.capacity });
            }
            self.stages.push(pybloom::create(self.format, capacity, rate * self.ratio)?);
        }
        let last = self.stages.len() - 1;
        Ok(&mut self.stages[last])
    }
}

impl Layout for Scalable {
    fn stages(&self) -> Vec<&Stage> {
        self.stages.iter().map(|plain| &plain.stage).collect()
    }

    fn find(&self, keys: &[&[u8]], found: &mut [bool]) {
        for stage in &self.stages {
            stage.find(keys, found);
        }
    }

    fn put(&mut self, keys: &[&[u8]], new: &mut Vec<bool>) -> Result<()> {
        for &key in keys {
            if self.stages.iter().rev().any(|stage| stage.contains(key)) {
                new.push(false);
            } else {
                self.stage_with_room()?.put(&[key], new)?;
            }
        }
        Ok(())
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.growth.to_le_bytes())?;
        out.write_all(
            [self.ratio.to_bits(), self.capacity, self.rate.to_bits()]
                .map(u64::to_le_bytes)
                .as_flattened(),
        )?;
        out.write_all(&(self.stages.len() as u32).to_le_bytes())?;
        for stage in self.stages() {
            out.write_all(&(HEADER_BYTES + stage.bits.bytes().len() as u64).to_le_bytes())?;
        }
        self.stages.iter().try_for_each(|stage| stage.write(out))
    }

    fn describe(&self, info: &mut Info) {
        (info.kind, info.capacity, info.rate, info.hash) =
            (Kind::Scalable, self.capacity, self.rate, "by stage");
    }
}
