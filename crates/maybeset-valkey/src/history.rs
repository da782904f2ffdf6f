//! The servers on which a filter is known to be whole, and what it means when they change.
//!
//! A snapshot or a replica cannot show what it lacks. But it holds the filter's history, which names
//! servers that are no longer running, and any client can see that without writing.

use std::fmt;

use maybeset::integration::Trust;

use crate::locator::Address;
use crate::status::Status;

/// The field of the metadata key that holds the history.
pub(crate) const SERVERS: &str = "servers";

/// What a session made of the history. It stands until that or the status of a node changes.
pub(crate) struct Verdict {
    pub(crate) changes: u64,
    pub(crate) may_have_lost_writes: bool,
    pub(crate) trust: Trust,
    /// The history that is stored names the servers as they are.
    pub(crate) is_recorded: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct History {
    /// The id of the version that it is about.
    pub(crate) version: String,
    pub(crate) may_have_lost_writes: bool,
    /// What guards have said of the version.
    pub(crate) trust: Trust,
    /// The primaries that hold the version's keys.
    pub(crate) servers: Vec<Server>,
}

/// One run of one server, as a primary.
#[derive(Clone, PartialEq)]
pub(crate) struct Server {
    run_id: String,
    previous_id: Option<String>,
    /// It syncs each write to disk before it answers.
    pub(crate) syncs_writes: bool,
    pub(crate) replicas: Vec<Address>,
}

impl Server {
    /// The entry for a primary, which keeps what only the `earlier` one can know.
    pub(crate) fn new(status: &Status, earlier: Option<&Self>, syncs_writes: Option<bool>) -> Self {
        let mut replicas = status.replication.replica_addresses();
        // A replica that has left may yet be promoted, so it stays until another has come in its place.
        if let Some(earlier) = earlier.filter(|earlier| earlier.replicas.len() > replicas.len()) {
            replicas.clone_from(&earlier.replicas);
        }
        Self {
            run_id: status.run_id.clone(),
            previous_id: status.replication.previous_id.clone(),
            syncs_writes: syncs_writes.unwrap_or(earlier.is_some_and(|server| server.syncs_writes)),
            replicas,
        }
    }

    /// Whether that server is this run, and has not been a replica since.
    fn is(&self, status: &Status) -> bool {
        let previous_id = &status.replication.previous_id;
        self.run_id == status.run_id && (previous_id.is_none() || *previous_id == self.previous_id)
    }
}

/// The primaries as they are now.
pub(crate) struct Primaries {
    /// Those that hold keys of the filter, each with one of its slots. The first has the metadata.
    pub(crate) holders: Vec<(u16, Status)>,
    pub(crate) others: Vec<Status>,
}

impl History {
    pub(crate) fn entry(&self, status: &Status) -> Option<&Server> {
        self.servers.iter().find(|server| server.is(status))
    }

    /// Whether writes may have been lost, by the time that it was recorded or since.
    pub(crate) fn shows_loss(&self, primaries: &Primaries) -> bool {
        let holders = || primaries.holders.iter().map(|(_, status)| status);
        let is_running = |server: &Server| holders().chain(&primaries.others).any(|s| server.is(s));
        let gone: Vec<_> = self.servers.iter().filter(|server| !is_running(server)).collect();
        let new: Vec<_> = holders().filter(|status| self.entry(status).is_none()).collect();
        let continues = |status: &Status| status.replication.previous_id.is_some();
        let is_loss = if gone.is_empty() {
            // Slots have moved, or nothing was recorded yet. Had a node with the metadata gone back in
            // time, it could have lost its own entry.
            let has_old_data = |status: &Status| status.has_loaded_keys || continues(status);
            holders().take(1).any(|status| self.entry(status).is_none() && has_old_data(status))
        } else {
            // Only a server that synced every write comes back whole, and only if no replica stood in.
            gone.len() != new.len()
                || gone.iter().any(|server| !server.syncs_writes || !server.replicas.is_empty())
                || new.iter().any(|status| !status.has_append_only_file || continues(status))
        };
        self.may_have_lost_writes || is_loss
    }

    /// Whether it is of another filter than `earlier`, on none of the same servers. A server that comes back
    /// empty leaves no other trace once someone has made the filter again.
    pub(crate) fn starts_afresh_after(&self, earlier: &Self) -> bool {
        let was_there =
            |server: &Server| earlier.servers.iter().any(|old| old.run_id == server.run_id);
        let are_known = !self.servers.is_empty() && !earlier.servers.is_empty();
        self.version != earlier.version && are_known && !self.servers.iter().any(was_there)
    }

    /// Gives nothing if the text makes no sense.
    pub(crate) fn read(text: &str) -> Option<Self> {
        let flag = |word: &str| ["0", "1"].contains(&word).then_some(word == "1");
        let address = |word: &str| {
            let (host, port) = word.rsplit_once(':')?;
            Some((host.into(), port.parse().ok()?))
        };
        let server = |line: &str| {
            let mut words = line.split(' ');
            Some(Server {
                run_id: words.next()?.into(),
                previous_id: Some(words.next()?).filter(|&id| id != "-").map(String::from),
                syncs_writes: flag(words.next()?)?,
                replicas: words.map(address).collect::<Option<_>>()?,
            })
        };
        let mut lines = text.lines();
        let mut words = lines.next()?.split(' ');
        Some(Self {
            version: words.next()?.into(),
            may_have_lost_writes: flag(words.next()?)?,
            trust: words.next()?.parse().ok()?,
            servers: lines.map(server).collect::<Option<_>>()?,
        })
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}",
            self.version,
            u8::from(self.may_have_lost_writes),
            self.trust.name()
        )?;
        for Server { run_id, previous_id, syncs_writes, replicas } in &self.servers {
            let previous_id = previous_id.as_deref().unwrap_or("-");
            write!(f, "\n{run_id} {previous_id} {}", u8::from(*syncs_writes))?;
            replicas.iter().try_for_each(|(host, port)| write!(f, " {host}:{port}"))?;
        }
        Ok(())
    }
}
