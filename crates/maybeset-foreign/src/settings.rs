//! The options that other tools' filters have.

use maybeset::{Error, Info, KeyType, Kind, MatchRule, Options, Result, WhenFull};

pub(crate) struct Settings {
    pub(crate) kind: Option<Kind>,
    pub(crate) keys: KeyType,
    /// The capacity as the caller gave it. It is `None` if it was counted from the input, or has headroom.
    pub(crate) given_capacity: Option<u64>,
    pub(crate) given_rate: Option<f64>,
    pub(crate) when_full: Option<WhenFull>,
    planned_capacity: Option<u64>,
}

impl Settings {
    /// Refuses options that these formats lack. The rate may be far smaller than in maybeset's own filters.
    pub(crate) fn from_options(options: &Options) -> Result<Self> {
        let is_plain = |kind| matches!(kind, Kind::Bloom | Kind::Classic | Kind::Scalable);
        let refused = [
            (options.window.is_some(), "window"),
            (!is_plain(options.chosen_kind().unwrap_or_default()), "such kind"),
            (options.chosen_rule().unwrap_or_default() != MatchRule::Exact, "match rule"),
            (options.seed.is_some() || options.keyed == Some(true), "seed or secret"),
            (options.allow.as_ref().is_some_and(|entries| !entries.is_empty()), "exceptions"),
            (options.shards.is_some(), "shards"),
            (
                options.when_full == Some(WhenFull::Grow) && options.kind != Some(Kind::Scalable),
                "growth",
            ),
        ];
        if let Some((_, name)) = refused.into_iter().find(|&(is_set, _)| is_set) {
            return Err(Error::invalid(
                "options",
                "for another tool's format",
                format!("no {name}"),
            ));
        }
        if let Some(rate) = options.rate.filter(|rate| !(1e-300..1.0).contains(rate)) {
            return Err(Error::invalid("rate", format!("{rate:?}"), "at least 1e-300 and below 1"));
        }
        options.clone().rate(Options::DEFAULT_RATE).validate()?;
        Ok(Self {
            kind: options.kind,
            keys: options.keys.unwrap_or_default(),
            given_capacity: options.capacity.filter(|_| options.headroom.is_none()),
            given_rate: options.rate,
            when_full: options.when_full,
            planned_capacity: options.planned_capacity(),
        })
    }

    /// The capacity of a new filter.
    pub(crate) fn capacity(&self) -> Result<u64> {
        self.planned_capacity.ok_or_else(|| Error::invalid("capacity", "(none)", "a key count"))
    }

    /// The rate of a new filter.
    pub(crate) fn rate(&self) -> f64 {
        self.given_rate.unwrap_or(Options::DEFAULT_RATE)
    }

    /// Fails if a file differs from an option that is given.
    pub(crate) fn expect(&self, info: &Info) -> Result<()> {
        Error::unless_equal(
            "capacity",
            info.capacity,
            self.given_capacity.unwrap_or(info.capacity),
        )?;
        let wanted = self.given_rate.unwrap_or(info.rate);
        Error::unless_equal("rate", format!("{:?}", info.rate), format!("{wanted:?}"))
    }
}
