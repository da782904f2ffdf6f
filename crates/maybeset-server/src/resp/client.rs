//! What one connection has said of itself, and what it may do.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::front::Front;
use super::reply::{Output, Refusal, Result};
use crate::config::Grade;
use crate::model::{Access, Name, Peer};

pub const NO_AUTH: Refusal = Refusal::text("NOAUTH Authentication required.");

pub struct Client {
    pub front: Arc<Front>,
    pub output: Output,
    pub id: u64,
    pub name: Option<Vec<u8>>,
    pub database: u8,
    /// The connection ends once the replies so far have been sent.
    pub is_leaving: bool,
    /// Who it is, on a server that has no token.
    peer: Peer,
    login: Option<Login>,
}

struct Login {
    token: Vec<u8>,
    /// What that allowed at one generation of the tokens.
    access: Access,
    generation: u64,
}

impl Client {
    pub fn new(front: Arc<Front>, peer: Peer) -> Self {
        let (id, output) = (front.last_client.fetch_add(1, Relaxed) + 1, Output::default());
        Self { front, output, id, name: None, database: 0, is_leaving: false, peer, login: None }
    }

    pub fn needs_login(&self) -> bool {
        self.login.is_none() && self.front.service.tokens.are_required()
    }

    /// After a failure, an earlier login stays.
    pub fn log_in(&mut self, token: &[u8]) -> Result<()> {
        let tokens = &self.front.service.tokens;
        let generation = tokens.generation();
        let wrong =
            |_| Refusal::text("WRONGPASS invalid username-password pair or user is disabled.");
        let access = tokens.authorize(token, Grade::Query).map_err(wrong)?;
        self.login = Some(Login { token: token.into(), access, generation });
        Ok(())
    }

    /// What it may do, if that includes what is `needed`. A token that has been revoked allows nothing more.
    pub fn authorize(&mut self, needed: Grade) -> Result<Access> {
        let tokens = &self.front.service.tokens;
        if !tokens.are_required() {
            return Ok(self.peer.authorize(needed)?);
        }
        if let Some(old) = self.login.take_if(|login| login.generation != tokens.generation()) {
            let _ = self.log_in(&old.token);
        }
        let access = &self.login.as_ref().ok_or(NO_AUTH)?.access;
        access.expect_grade(needed)?;
        Ok(access.clone())
    }

    /// The name of a key, if `access` covers it.
    pub fn name_of(&self, key: &[u8], access: &Access) -> Result<Name> {
        let name = Name::of_key(self.database, key)?;
        access.expect_covers(&name)?;
        Ok(name)
    }
}
