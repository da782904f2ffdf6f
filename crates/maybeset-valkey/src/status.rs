//! What a server says of itself in `INFO`.

use crate::locator::Address;

/// A replica reports to its primary every second, so one that has not for longer is out of touch.
const LONGEST_LAG: u64 = 1;

fn fields(info: &str) -> impl Iterator<Item = (&str, &str)> {
    info.lines().filter_map(|line| line.split_once(':'))
}

pub(crate) fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    fields(info).find(|field| field.0 == name).map(|field| field.1)
}

#[derive(Clone, PartialEq)]
pub(crate) struct Status {
    /// It is another each time that the server starts.
    pub(crate) run_id: String,
    /// Some of its keys came from a snapshot: its own, or that of a primary which it followed.
    pub(crate) has_loaded_keys: bool,
    pub(crate) has_append_only_file: bool,
    pub(crate) is_in_cluster: bool,
    /// As of its last reply.
    pub(crate) replication: Replication,
}

impl Status {
    /// Gives nothing for a server that does not say enough.
    pub(crate) fn read(info: &str) -> Option<Self> {
        let is_set = |name| field(info, name).is_some_and(|value| value != "0");
        Some(Self {
            run_id: field(info, "run_id")?.into(),
            has_loaded_keys: is_set("rdb_last_load_keys_loaded"),
            has_append_only_file: is_set("aof_enabled"),
            is_in_cluster: is_set("cluster_enabled"),
            replication: Replication::read(info)?,
        })
    }
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Replication {
    /// The server that it follows, if it is a replica.
    pub(crate) primary: Option<Address>,
    pub(crate) is_link_up: bool,
    /// The name of its stream of changes.
    pub(crate) id: String,
    /// That of the stream which it continues, if it was promoted or has restarted. It is forgotten once
    /// the server has long had no replica.
    pub(crate) previous_id: Option<String>,
    /// Those that have synced, in the order of their addresses.
    pub(crate) replicas: Vec<Replica>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Replica {
    pub(crate) address: Address,
    pub(crate) is_in_touch: bool,
}

impl Replication {
    pub(crate) fn read(info: &str) -> Option<Self> {
        let (mut read, mut role, mut host, mut port) = (Self::default(), None, "", 0);
        for (name, value) in fields(info) {
            match name {
                "role" => role = Some(value),
                "master_host" => host = value,
                "master_port" => port = value.parse().unwrap_or(0),
                "master_link_status" => read.is_link_up = value == "up",
                "master_replid" => read.id = value.into(),
                "master_replid2" if value.bytes().any(|digit| digit != b'0') => {
                    read.previous_id = Some(value.into());
                }
                _ if name.starts_with("slave") => read.replicas.extend(Replica::read(value)),
                _ => {}
            }
        }
        read.primary = (role? != "master").then(|| (host.into(), port));
        read.replicas.sort_unstable();
        Some(read)
    }

    pub(crate) fn replica_addresses(&self) -> Vec<Address> {
        self.replicas.iter().map(|replica| replica.address.clone()).collect()
    }
}

impl Replica {
    fn read(line: &str) -> Option<Self> {
        let part = |name| line.split(',').find_map(|part| part.strip_prefix(name));
        part("state=").filter(|&state| state == "online")?;
        Some(Self {
            address: (part("ip=")?.into(), part("port=")?.parse().ok()?),
            is_in_touch: part("lag=")?.parse().is_ok_and(|lag: u64| lag <= LONGEST_LAG),
        })
    }
}
