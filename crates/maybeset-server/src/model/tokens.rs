//! Which grade of access a token gives. Nothing here blocks.

use maybeset::Code;
use subtle::ConstantTimeEq;

use super::error::{Error, Result};
use crate::config::{Config, Grade};

pub struct Tokens(Vec<(Grade, String)>);

/// Whether the text is one word of printable ASCII, which any protocol can carry.
pub fn is_printable(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

impl Tokens {
    pub fn new(config: &Config) -> Result<Self> {
        let own = config.tokens.iter().map(|(grade, token)| (grade.name(), token));
        let origins = config.follow.iter().flat_map(|follow| &follow.token);
        for (whose, token) in own.chain(origins.map(|token| ("origin's", token))) {
            if !is_printable(token) {
                return Err(Error::invalid(format!(
                    "the {whose} token must be printable ASCII without spaces, and not empty"
                )));
            }
        }
        for (grade, token) in &config.tokens {
            if config.tokens.iter().any(|other| other.1 == *token && other.0 != *grade) {
                return Err(Error::invalid("two grades have the same token; give each its own"));
            }
        }
        Ok(Self(config.tokens.clone()))
    }

    /// Whether clients must send one. If not, every client has the admin grade.
    pub fn are_required(&self) -> bool {
        !self.0.is_empty()
    }

    /// The token's grade, if that is at least `needed`.
    pub fn authorize(&self, token: &[u8], needed: Grade) -> Result<Grade> {
        match self.0.iter().find(|(_, known)| known.as_bytes().ct_eq(token).into()) {
            None => Err(Error::new(Code::Unauthorized, "this server does not know that token")),
            Some(&(grade, _)) if grade >= needed => Ok(grade),
            Some((grade, _)) => {
                let (grade, needed) = (grade.name(), needed.name());
                let message = format!("that token has the grade {grade}, and this needs {needed}");
                Err(Error::new(Code::Forbidden, message))
            }
        }
    }
}
