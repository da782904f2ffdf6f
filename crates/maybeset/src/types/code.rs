//! The one table of error codes.

macro_rules! codes {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal,)+) => {
        /// The class of an [`Error`](crate::Error). Messages may be reworded, but a code keeps its name
        /// and its meaning in every release, wherever the filter lives.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])+ $variant,)+
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name, as the HTTP service sends it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

codes! {
    /// There is no such filter.
    NotFound = "not_found",
    /// A new filter would overwrite one.
    Exists = "exists",
    /// An option or a request is out of range or malformed.
    Invalid = "invalid",
    /// The filter cannot take one of the keys.
    BadKey = "bad_key",
    /// The filter differs from the options that were given, or from the one merged into it.
    Mismatch = "mismatch",
    /// This kind of filter, or the place where it lives, cannot do that.
    Unsupported = "unsupported",
    /// The filter has no room for a key.
    Full = "full",
    /// The filter is damaged, or is not one that this release can read.
    Damaged = "damaged",
    /// The filter may not be changed.
    ReadOnly = "read_only",
    /// An edge copy is too far behind its origin to answer.
    Stale = "stale",
    /// The request or the filter is past a limit, or needs more memory than there is.
    TooLarge = "too_large",
    /// The server needs a token, or does not know this one.
    Unauthorized = "unauthorized",
    /// The token does not allow this.
    Forbidden = "forbidden",
    /// Valkey or Redis refused a command.
    Refused = "refused",
    /// A disk, a network or a server failed.
    Internal = "internal",
}

impl Code {
    /// The code that has this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.name() == name)
    }
}
