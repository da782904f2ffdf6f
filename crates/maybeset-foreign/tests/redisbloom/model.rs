//! A RedisBloom filter as its documentation describes it, to make dumps and to compare answers with.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const C: u64 = 0xc6a4_a793_5bd1_e995;

fn murmur(key: &[u8], seed: u64) -> u64 {
    let mut state = seed ^ C.wrapping_mul(key.len() as u64);
    for part in key.chunks(8) {
        let mut bytes = [0; 8];
        bytes[..part.len()].copy_from_slice(part);
        let mut word = u64::from_le_bytes(bytes);
        if part.len() == 8 {
            word = word.wrapping_mul(C);
            word = (word ^ word >> 47).wrapping_mul(C);
        }
        state = (state ^ word).wrapping_mul(C);
    }
    state = (state ^ state >> 47).wrapping_mul(C);
    state ^ state >> 47
}

#[derive(Clone)]
pub struct Layer {
    pub bits: Vec<u8>,
    pub keys: u64,
    rate: f64,
    capacity: u64,
}

impl Layer {
    fn new(rate: f64, capacity: u64) -> Self {
        let layer = Self { bits: Vec::new(), keys: 0, rate, capacity };
        let bits = ((capacity as f64 * layer.bits_per_key()) as usize).max(1).next_multiple_of(64);
        Self { bits: vec![0; bits / 8], ..layer }
    }

    fn bits_per_key(&self) -> f64 {
        -self.rate.ln() / 0.480453013918201
    }

    #[allow(clippy::approx_constant)] // The constant is RedisBloom's.
    fn hashes(&self) -> u32 {
        (0.693147180559945 * self.bits_per_key()).ceil() as u32
    }

    fn positions(&self, (a, b): (u64, u64)) -> impl Iterator<Item = usize> + use<> {
        let bits = 8 * self.bits.len() as u64;
        (0..self.hashes()).map(move |i| (a.wrapping_add(b.wrapping_mul(i.into())) % bits) as usize)
    }
}

fn pair(key: &str) -> (u64, u64) {
    let a = murmur(key.as_bytes(), C);
    (a, murmur(key.as_bytes(), a))
}

#[derive(Clone)]
pub struct Model {
    pub layers: Vec<Layer>,
    /// 0 for a fixed filter.
    expansion: u32,
}

impl Model {
    pub fn new(rate: f64, capacity: u64, expansion: u32) -> Self {
        let rate = if expansion == 0 { rate } else { rate / 2.0 };
        Self { layers: vec![Layer::new(rate, capacity)], expansion }
    }

    pub fn contains(&self, key: &str) -> bool {
        let pair = pair(key);
        let holds =
            |layer: &Layer| layer.positions(pair).all(|x| layer.bits[x / 8] >> (x % 8) & 1 == 1);
        self.layers.iter().any(holds)
    }

    pub fn with(mut self, keys: impl IntoIterator<Item: AsRef<str>>) -> Self {
        for key in keys {
            if self.contains(key.as_ref()) {
                continue;
            }
            let last = self.layers.last().unwrap();
            if last.keys == last.capacity {
                let capacity = last.capacity * u64::from(self.expansion);
                self.layers.push(Layer::new(last.rate / 2.0, capacity));
            }
            let last = self.layers.last_mut().unwrap();
            last.positions(pair(key.as_ref())).for_each(|x| last.bits[x / 8] |= 1 << (x % 8));
            last.keys += 1;
        }
        self
    }

    pub fn keys(&self) -> u64 {
        self.layers.iter().map(|layer| layer.keys).sum()
    }

    pub fn header(&self) -> Vec<u8> {
        let mut header = self.keys().to_le_bytes().to_vec();
        let options = if self.expansion == 0 { 13 } else { 5 };
        header.extend(
            [self.layers.len() as u32, options, self.expansion].map(u32::to_le_bytes).concat(),
        );
        for layer in &self.layers {
            let (bytes, sizing) = (layer.bits.len() as u64, [layer.rate, layer.bits_per_key()]);
            header.extend([bytes, 8 * bytes, layer.keys].map(u64::to_le_bytes).concat());
            header.extend(sizing.map(f64::to_le_bytes).concat());
            header.extend(layer.hashes().to_le_bytes());
            header.extend(layer.capacity.to_le_bytes());
            header.push(0);
        }
        header
    }

    /// The reply to `BF.SCANDUMP`, from a server whose chunks have up to `most` bytes.
    pub fn scan_dump(&self, cursor: u64, most: usize) -> (u64, Vec<u8>) {
        let Some(mut offset) = (cursor as usize).checked_sub(1) else { return (1, self.header()) };
        for layer in &self.layers {
            if offset < layer.bits.len() {
                let chunk = &layer.bits[offset..layer.bits.len().min(offset + most)];
                return (cursor + chunk.len() as u64, chunk.to_vec());
            }
            offset -= layer.bits.len();
        }
        (0, Vec::new())
    }

    /// Every reply, from the header to the one that marks the end.
    pub fn replies(&self, most: usize) -> Vec<(u64, Vec<u8>)> {
        let next = |&(cursor, _): &(u64, _)| (cursor != 0).then(|| self.scan_dump(cursor, most));
        std::iter::successors(Some(self.scan_dump(0, most)), next).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |(cursor, bytes)| format!("[{cursor}, \"{}\"]\n", STANDARD.encode(bytes));
        self.replies(1000).into_iter().map(line).collect()
    }

    pub fn raw(&self) -> Vec<u8> {
        self.replies(1 << 24).into_iter().flat_map(|(_, bytes)| bytes).collect()
    }
}
