//! The choices that a file records by number, and that users make by name. A number never changes.

use std::fmt;

use super::error::{Error, Result};

macro_rules! named_ids {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis enum $enum:ident {
            $($(#[$own:meta])* $variant:ident = $id:literal, $name:literal;)+
        }
    )+) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        $visibility enum $enum {
            $($(#[$own])* $variant = $id,)+
        }

        impl $enum {
            /// Every value.
            $visibility const ALL: &[Self] = &[$(Self::$variant),+];

            pub(crate) const NAMES: &[&str] = &[$($name),+];

            /// Its name, as the command spells it.
            $visibility fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            pub(crate) fn from_id(id: u64) -> Option<Self> {
                Self::ALL.iter().copied().find(|&known| known as u64 == id)
            }
        }

        impl fmt::Display for $enum {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    )+};
}

named_ids! {
    /// A kind of filter.
    pub enum Kind {
        /// See [`Bloom`](crate::Bloom).
        #[default]
        Bloom = 1, "bloom";
        /// See [`Classic`](crate::Classic).
        Classic = 2, "classic";
        /// See [`Scalable`](crate::Scalable).
        Scalable = 3, "scalable";
        /// See [`Counting`](crate::Counting).
        Counting = 4, "counting";
        /// See [`Cuckoo`](crate::Cuckoo).
        Cuckoo = 5, "cuckoo";
        /// See [`Window`](crate::Window).
        Window = 6, "window";
        /// See [`Static`](crate::Static).
        Static = 7, "static";
        /// See [`Elastic`](crate::Elastic).
        Elastic = 8, "elastic";
    }

    /// What a filter's keys are. Under either type, `42` and `"42"` are the same key.
    pub enum KeyType {
        /// Any bytes. Text is its UTF-8, not normalised, and an integer is its decimal text.
        #[default]
        Bytes = 1, "bytes";
        /// Integers from -2^63 to 2^64 - 1, taken modulo 2^64. Text is parsed as one.
        Int = 2, "int";
    }

    /// How a filter compares keys. It is saved with the filter, so every program that opens it agrees.
    /// All but `Exact` need the crate's feature `matching`.
    ///
    /// Under `Domain`, `UrlPrefix` and `Phrase`, lookups ask whether any entry covers the key. Inserts and removals
    /// act on the entry itself: `a.example.com` is new to a filter that holds `example.com`.
    ///
    /// ```
    /// # use maybeset::prelude::*;
    /// let blocked = Static::from_options(["example.com"], &Options::new().match_rule(MatchRule::Domain))?;
    /// assert!(blocked.contains("https://A.Example.COM:8443/x")?);
    /// assert!(!blocked.contains("notexample.com")?);
    /// # Ok::<(), maybeset::Error>(())
    /// ```
    pub enum MatchRule {
        /// Byte for byte.
        #[default]
        Exact = 1, "exact";
        /// Spellings of one URL are one key. Other text is matched as it stands.
        Url = 2, "url";
        /// An entry covers a host and its subdomains, in host names, URLs, mail addresses and running text.
        Domain = 3, "domain";
        /// An entry covers any text that contains it, whatever the case, width and spacing.
        Phrase = 4, "phrase";
        /// Keys that differ only in case, width and spacing are one key.
        Text = 5, "text";
        /// As `Url`, but neither the order of a query nor its tracking parameters count.
        Crawl = 6, "crawl";
        /// An entry covers its host, the subdomains and the paths below it, under any scheme.
        UrlPrefix = 7, "url-prefix";
        /// A text matches if it is about as [alike](crate::Options::similarity()) to a stored one as was asked.
        Near = 8, "near";
        /// A text matches if it has a run of [words](crate::Options::ngram()) that an entry has.
        Ngram = 9, "ngram";
    }

    /// What a filter does with a new key once it holds its capacity. See [`Options::when_full`](crate::Options::when_full()).
    pub enum WhenFull {
        /// It grows, and keeps its rate.
        #[default]
        Grow = 1, "grow";
        /// It keeps its size, and fails with [`Error::Full`](crate::Error::Full) before its rate has doubled.
        Refuse = 2, "refuse";
        /// It keeps its size and takes the key, and its rate rises without limit.
        Overfill = 3, "overfill";
    }

    pub(crate) enum HashFunction {
        #[default]
        Fast64 = 1, "fast64";
        Fast128 = 2, "fast128";
        Keyed = 3, "keyed";
        /// Only a filter that was made from one of RedisBloom's has it.
        RedisBloom = 4, "redisbloom";
    }
}

impl Kind {
    /// Its name after "a" or "an", for a message.
    #[doc(hidden)]
    pub fn with_article(self) -> String {
        format!("{} {self}", if self == Self::Elastic { "an" } else { "a" })
    }
}

impl MatchRule {
    /// Whether an entry matches keys other than itself. Lookups then take the keys themselves, and
    /// refuse a [`HashedKey`](crate::HashedKey).
    #[inline(always)]
    pub fn covers(self) -> bool {
        matches!(self, Self::Domain | Self::Phrase | Self::UrlPrefix)
    }

    /// Whether a key is stored as many digests, its *features*, which vote on whether a text matches. Such keys
    /// cannot be removed or counted, and are hashed in advance by [`HashedTexts`](crate::HashedTexts).
    #[inline(always)]
    pub fn has_features(self) -> bool {
        matches!(self, Self::Near | Self::Ngram)
    }

    /// Fails under a rule that [has features](Self::has_features). `action` follows "cannot".
    #[inline]
    pub(crate) fn expect_whole_keys(self, action: &'static str) -> Result<()> {
        if self.has_features() {
            Err(Error::UnsupportedByRule { rule: self, action })
        } else {
            Ok(())
        }
    }
}
