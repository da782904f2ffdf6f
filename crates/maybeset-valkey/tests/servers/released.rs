//! A dump of what the first release stored. Every later one must give the same answers from it, so
//! **`layout-1.rdb` is never made again**. Redis 7.0 wrote it with its clock set to the year 2500, so
//! that its window does not end.

use maybeset::integration::Backend;
use maybeset::prelude::*;

use crate::cluster::{Nodes, module_setting};
use crate::keys::*;
use crate::servers::Server;

/// Each filter holds the keys 0 to 299. These are the others below 1,300 that it reports.
const FILTERS: [(&str, Kind, &[u64]); 4] = [
    ("bloom", Kind::Bloom, &[416, 719, 1183]),
    ("keyed", Kind::Bloom, &[]),
    ("scalable", Kind::Scalable, &[]),
    ("window", Kind::Window, &[]),
];

#[test]
fn a_dump_of_layout_1_gives_its_answers_and_takes_more_keys() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("dump.rdb"), include_bytes!("../layout-1.rdb")).unwrap();
    for module in [false, true] {
        let settings = format!("--dir {} {}", folder.path().display(), module_setting(module));
        let nodes = Nodes(vec![Server::start(&settings)]);
        for (name, kind, wrong) in FILTERS {
            let filter = nodes.at(name);
            assert_eq!(filter.info().unwrap().kind, kind);
            let found = filter.contains_many(&ints(0..1300)).unwrap();
            let found: Vec<u64> =
                (0..).zip(found).filter_map(|(key, found)| found.then_some(key)).collect();
            assert_eq!(found, [&ints(0..300), wrong].concat(), "{name}");
            assert_holds(&filter.download().unwrap(), 0..300);
            filter.insert_many(&ints(300..700)).unwrap();
            assert_holds(&filter, 0..700);
            // It came from a snapshot, which may be older than its last writes.
            assert!(may_have_lost_writes(&filter));
            filter.accept_lost_writes().unwrap();
            assert!(!may_have_lost_writes(&nodes.at(name)));
        }
    }
}
