//! A single server or a cluster, with the module or without.

use maybeset::prelude::*;
use maybeset_valkey::ValkeyFilter;
use redis::InfoDict;

use crate::servers::{Server, free_port, wait_until};

pub const PRIMARIES: usize = 3;

/// The module that `cargo test` has built.
pub fn module_path() -> String {
    let name = format!("libmaybeset_module{}", std::env::consts::DLL_SUFFIX);
    std::env::current_exe().unwrap().with_file_name(name).to_str().unwrap().into()
}

pub fn module_setting(module: bool) -> String {
    if module { format!("--loadmodule {}", module_path()) } else { String::new() }
}

/// The primaries come first, and then any replica of each.
pub struct Nodes(pub Vec<Server>);

impl Nodes {
    pub fn single(module: bool) -> Self {
        Self(vec![Server::start(&module_setting(module))])
    }

    /// Only the primaries get the module.
    pub fn cluster(module: bool, with_replicas: bool) -> Self {
        Self::cluster_with(module, with_replicas, &String::new)
    }

    /// Each node gets what `more` gives as further settings.
    pub fn cluster_with(module: bool, with_replicas: bool, more: &dyn Fn() -> String) -> Self {
        let count = if with_replicas { 2 * PRIMARIES } else { PRIMARIES };
        let buses: Vec<u16> = (0..count).map(|_| free_port()).collect();
        // A node that is merely short of processor time must not be taken for dead.
        let timeout = if with_replicas { 3000 } else { 60_000 };
        let start = |(index, bus)| {
            let module = module_setting(module && index < PRIMARIES);
            Server::start(&format!(
                "--cluster-enabled yes --cluster-port {bus} --cluster-node-timeout {timeout} --cluster-replica-validity-factor 0 {module} {}",
                more()
            ))
        };
        let nodes = Self(buses.iter().enumerate().map(start).collect());
        for (index, node) in nodes.0.iter().enumerate() {
            if index < PRIMARIES {
                let [first, end] = [index, index + 1].map(|index| index * 16_384 / PRIMARIES);
                node.call::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
                node.call::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            }
        }
        for (index, node) in nodes.0.iter().enumerate() {
            for (other, bus) in nodes.0.iter().zip(&buses).take(index) {
                node.call::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", other.port));
            }
        }
        for (replica, primary) in nodes.0[PRIMARIES..].iter().zip(&nodes.0) {
            let follow = format!("CLUSTER REPLICATE {}", primary.call::<String>("CLUSTER MYID"));
            wait_until("it knows its primary", || replica.try_call::<()>(&follow).is_ok());
        }
        for replica in &nodes.0[PRIMARIES..] {
            wait_until("it has synced", || info(replica, "master_link_status") == "up");
        }
        for node in &nodes.0 {
            wait_until("the cluster is up", || {
                node.call::<String>("CLUSTER INFO").contains("cluster_state:ok")
                    && node.call::<String>("CLUSTER NODES").matches("slave").count()
                        == count - PRIMARIES
            });
        }
        nodes
    }

    pub fn primaries(&self) -> &[Server] {
        &self.0[..PRIMARIES.min(self.0.len())]
    }

    pub fn at(&self, name: &str) -> ValkeyFilter {
        ValkeyFilter::at(&self.0[0].locator(name)).unwrap()
    }

    /// A handle whose user may not run the module's commands, so that it uses the scripts.
    pub fn scripted(&self, name: &str) -> ValkeyFilter {
        let rules =
            "ACL SETUSER scripts on >s ~* +@all -maybeset.test -maybeset.add -maybeset.claim";
        self.0[0].call::<()>(rules);
        ValkeyFilter::at(&self.0[0].locator(name).replace("//", "//scripts:s@")).unwrap()
    }

    /// A new filter, in the place of any of that name.
    pub fn create(&self, name: &str, options: &Options) -> ValkeyFilter {
        let filter = self.at(name);
        let _ = filter.delete();
        filter.create(options).unwrap();
        filter
    }

    /// Every key, with its node.
    pub fn keys(&self) -> Vec<(&Server, String)> {
        self.primaries()
            .iter()
            .flat_map(|node| node.keys().into_iter().map(move |key| (node, key)))
            .collect()
    }

    /// The lengths of the strings that hold bits.
    pub fn strings(&self) -> Vec<u64> {
        let lengths = self
            .keys()
            .into_iter()
            .filter_map(|(node, key)| node.try_call(&format!("STRLEN {key}")).ok());
        lengths.collect()
    }
}

pub fn info(node: &Server, field: &str) -> String {
    node.call::<InfoDict>("INFO everything").get(field).unwrap_or_default()
}

/// Makes one test for each set-up, which runs the given `fn name(&Nodes)` in turn on empty servers.
macro_rules! on_every_set_up {
    ($($name:ident),+ $(,)?) => {
        fn run_all(nodes: &crate::cluster::Nodes) {$(
            println!(stringify!($name));
            nodes.primaries().iter().for_each(|node| node.call::<()>("FLUSHALL"));
            $name(nodes);
        )+}

        #[test]
        fn on_a_server() {
            run_all(&crate::cluster::Nodes::single(false));
        }

        #[test]
        fn on_a_server_with_the_module() {
            run_all(&crate::cluster::Nodes::single(true));
        }

        #[test]
        fn on_a_cluster() {
            run_all(&crate::cluster::Nodes::cluster(false, false));
        }

        #[test]
        fn on_a_cluster_with_the_module() {
            run_all(&crate::cluster::Nodes::cluster(true, false));
        }
    };
}
pub(crate) use on_every_set_up;
