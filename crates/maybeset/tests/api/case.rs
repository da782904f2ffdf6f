//! The filters that a contract is run against: every kind, hash and key type, in every store.

use std::fmt::Debug;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maybeset::prelude::*;
use maybeset::{Key, WhenFull};
use tempfile::TempDir;

use crate::image::Image;

/// At the first a `bloom` has one probe and a batch loop of its own. At the second it has several,
/// and no test has enough keys to meet a false positive.
pub const RATES: [f64; 2] = [1e-2, EXACT];
pub const EXACT: f64 = 1e-12;

/// The length of a case's window, in milliseconds. Its time stands still unless a test moves it.
pub const WINDOW: u64 = 60_000;

/// A time this many milliseconds after the one at which every window starts, which begins a generation.
pub fn at(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(1_800_000_000_000 + millis)
}

/// What a kind promises beyond the contract of all kinds.
#[derive(Default)]
pub struct Abilities {
    /// It takes keys after it is made.
    pub changes: bool,
    /// It keeps its rate past its capacity.
    pub grows: bool,
    /// It grows by moving its keys to a new layer, so its bytes depend on its past. It spends too
    /// little of its rate on a few keys for the usual samples.
    pub moves: bool,
    /// It refuses keys past its capacity, and a repeat takes room. A kind that neither grows nor
    /// refuses takes the keys in memory, and reports being overfull.
    pub refuses: bool,
    pub merges: bool,
    pub removes: bool,
    pub counts: bool,
    pub expires: bool,
}

impl Abilities {
    pub fn overfills(&self) -> bool {
        self.changes && !self.grows && !self.refuses
    }
}

/// A new kind fails every contract until it has a row here.
pub fn abilities(kind: Kind) -> Abilities {
    let plain = Abilities { changes: true, ..Abilities::default() };
    match kind {
        Kind::Bloom | Kind::Classic => Abilities { merges: true, ..plain },
        Kind::Scalable => Abilities { grows: true, ..plain },
        Kind::Counting => Abilities { removes: true, counts: true, ..plain },
        Kind::Elastic => Abilities {
            grows: true,
            moves: true,
            merges: true,
            removes: true,
            counts: true,
            ..plain
        },
        Kind::Cuckoo => Abilities { removes: true, refuses: true, ..plain },
        Kind::Window => Abilities { grows: true, expires: true, ..plain },
        Kind::Static => Abilities::default(),
        _ => panic!("state the abilities of {kind}"),
    }
}

/// This rate, or the lowest that the kind has under any match rule.
pub fn attainable(kind: Kind, rate: f64) -> f64 {
    if kind == Kind::Elastic { rate.max(1e-9) } else { rate }
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: Kind,
    pub keyed: bool,
    pub keys: KeyType,
}

impl Case {
    /// Prints each case as it is reached, so that the output of a failed test ends with its case.
    pub fn all() -> impl Iterator<Item = Self> {
        let of_kind = |&kind| {
            [KeyType::Bytes, KeyType::Int]
                .into_iter()
                .flat_map(move |keys| [false, true].map(|keyed| Self { kind, keyed, keys }))
        };
        Kind::ALL.iter().flat_map(of_kind).inspect(|case| println!("{case:?}"))
    }

    /// One case for each kind, for behaviour that does not depend on the hash.
    pub fn each_kind() -> impl Iterator<Item = Self> {
        Kind::ALL.iter().map(|&kind| Self::of(kind)).inspect(|case| println!("{case:?}"))
    }

    pub fn writable() -> impl Iterator<Item = Self> {
        Self::all().filter(|case| case.can().changes)
    }

    pub fn each_writable() -> impl Iterator<Item = Self> {
        Self::each_kind().filter(|case| case.can().changes)
    }

    /// One case for each kind whose rate can be sampled while it is small.
    pub fn each_sampled() -> impl Iterator<Item = Self> {
        Self::each_kind().filter(|case| !case.can().moves)
    }

    pub fn removing() -> impl Iterator<Item = Self> {
        Self::all().filter(|case| case.can().removes)
    }

    pub fn expiring() -> impl Iterator<Item = Self> {
        Self::all().filter(|case| case.can().expires)
    }

    pub fn of(kind: Kind) -> Self {
        Self { kind, keyed: false, keys: KeyType::Int }
    }

    pub fn can(self) -> Abilities {
        abilities(self.kind)
    }

    pub fn options(self, capacity: u64, rate: f64) -> Options {
        let options = Options::new().kind(self.kind).keys(self.keys).rate(rate);
        let options = match self.kind {
            Kind::Static => options,
            Kind::Window => {
                options.capacity(capacity).window(Duration::from_millis(WINDOW)).caller_time()
            }
            _ => options.capacity(capacity),
        };
        if self.keyed { options.keyed() } else { options }
    }

    /// An empty filter. A keyed one gets a fixed secret, so that every run sets the same bits.
    pub fn filter(self, capacity: u64, rate: f64) -> Filter {
        self.filter_from(&self.options(capacity, rate))
    }

    pub fn seeded(self, capacity: u64, rate: f64, seed: u64) -> Filter {
        self.filter_from(&self.options(capacity, rate).seed(seed))
    }

    pub fn filter_from(self, options: &Options) -> Filter {
        let filter = Filter::from_options(options).unwrap();
        start(&filter);
        if self.keyed { Image::of(&filter).with_fixed_secret().load().unwrap() } else { filter }
    }

    /// An empty filter that keeps its rate with `count` keys. If it can, it must grow to do so.
    pub fn filter_for(self, count: u64, rate: f64) -> Filter {
        self.filter(if self.can().grows { count.div_ceil(7) } else { count }, rate)
    }

    /// A filter for `count` keys that takes so many `inserts` of any keys, in memory as in a file.
    pub fn filter_taking(self, count: u64, inserts: u64, rate: f64) -> Filter {
        match self.kind {
            Kind::Bloom => self.filter_from(&self.options(count, rate).when_full(WhenFull::Grow)),
            _ if self.can().overfills() => self.overfilling(count, rate),
            _ => self.filter_for(if self.can().refuses { inserts } else { count }, rate),
        }
    }

    /// An empty filter that overfills in a file too, if its kind does in memory.
    pub fn overfilling(self, capacity: u64, rate: f64) -> Filter {
        let mut options = self.options(capacity, rate);
        options.when_full = self.can().overfills().then_some(WhenFull::Overfill);
        self.filter_from(&options)
    }

    /// A filter that holds the keys `0..count`.
    pub fn filled(self, count: u64, rate: f64) -> Filter {
        with_keys(self.filter_for(count, rate), &ints(0..count))
    }

    /// Inserts keys that may be there already, without using room for those.
    pub fn add<K: Key>(self, filter: &impl Insert, keys: &[K]) -> Vec<bool> {
        match self.can().refuses || self.can().moves {
            true => filter.insert_many_if_absent(keys).unwrap(),
            false => filter.insert_many(keys).unwrap(),
        }
    }
}

/// Tells a window the time, which it needs when it is new and after a clear.
pub fn start(filter: &impl Expire) {
    if filter.info().unwrap().max_jump.is_some() {
        filter.advance_to(at(0)).unwrap();
    }
}

/// An empty filter with the same settings, ready for keys.
pub fn twin(filter: &impl Query) -> Filter {
    let twin = filter.empty_like().unwrap();
    start(&twin);
    twin
}

/// Gives an empty filter of any kind its keys.
pub fn with_keys<K: Key>(empty: Filter, keys: &[K]) -> Filter {
    let Filter::Static(empty) = empty else {
        empty.insert_many(keys).unwrap();
        return empty;
    };
    let mut builder = empty.builder();
    builder.extend(keys).unwrap();
    Filter::Static(builder.finish().unwrap())
}

/// Where a filter lives.
pub trait Store: Remove + Count + Expire + Merge<Filter> + Debug + Sync + Sized {
    /// Each write to a file costs system calls, so some tests make fewer there.
    const IS_FILE: bool;

    fn adopt(filter: Filter, path: &Path) -> Self;

    fn hold(filter: Filter) -> Held<Self> {
        let folder = Folder::new();
        Held { filter: Self::adopt(filter, &folder.path("held")), _folder: folder }
    }
}

impl Store for Filter {
    const IS_FILE: bool = false;

    fn adopt(filter: Filter, _: &Path) -> Self {
        filter
    }
}

impl Store for FilterFile {
    const IS_FILE: bool = true;

    fn adopt(filter: Filter, path: &Path) -> Self {
        filter.save_new(path).unwrap();
        Self::open(path).unwrap()
    }
}

/// A filter, and the folder that must outlive it.
pub struct Held<S> {
    filter: S,
    _folder: Folder,
}

impl<S> Deref for Held<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.filter
    }
}

/// Makes two tests of each `fn name<S: Store>(Case)`, one for each store, that run it on the cases.
macro_rules! in_every_store {
    ($cases:ident: $($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn in_memory() {
                crate::case::Case::$cases().for_each(super::$name::<maybeset::Filter>);
            }

            #[test]
            fn in_a_file() {
                crate::case::Case::$cases().for_each(super::$name::<maybeset::FilterFile>);
            }
        }
    )+};
}
pub(crate) use in_every_store;

/// A temporary folder.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file_count(&self) -> usize {
        self.0.path().read_dir().unwrap().count()
    }
}

/// Keys that every filter takes: under `bytes` they stand for their decimal text.
pub fn ints(range: Range<u64>) -> Vec<u64> {
    range.collect()
}

pub fn count(answers: &[bool]) -> usize {
    answers.iter().filter(|&&answer| answer).count()
}

pub fn hits<K: Key>(filter: &impl Query, keys: &[K]) -> usize {
    count(&filter.contains_many(keys).unwrap())
}

#[track_caller]
pub fn assert_holds<K: Key>(filter: &impl Query, keys: &[K]) {
    assert_eq!(hits(filter, keys), keys.len(), "false negatives");
}

/// Two filters that hold the same keys are saved as the same bytes, unless those depend on their past.
#[track_caller]
pub fn assert_alike(case: Case, a: &impl Query, b: &impl Query) {
    match case.can().moves {
        true => assert_eq!(a.estimate().unwrap(), b.estimate().unwrap()),
        false => assert_eq!(Image::of(a), Image::of(b)),
    }
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, share: f64) {
    assert!((found - expected).abs() <= expected * share, "{found} is not {expected} ± {share}");
}
