//! The shapes, defaults and error texts that RedisBloom's clients rely on.

use super::client::{keys, start};
use crate::sandbox::Sandbox;

/// Runs a script one command at a time, and again as a pipeline, whose commands share batches.
#[track_caller]
fn replay(script: &str) {
    let sandbox = Sandbox::new();
    let (_server, mut client) = start(&sandbox, "");
    client.expect(script);
    client.expect("FLUSHALL => +OK \n HELLO 2 => [...");
    client.expect_at_once(script);
}

#[test]
fn bloom_commands_answer_as_redisbloom_does() {
    replay(
        "BF.EXISTS f a => :0
         BF.MEXISTS f a b => [:0 :0]
         BF.CARD f => :0
         BF.INFO f => -ERR not found
         BF.INSERT f NOCREATE ITEMS a => -ERR not found
         DBSIZE => :0
         BF.ADD f a => :1
         BF.ADD f a => :0
         bf.add f b => :1
         BF.ADD f => -ERR wrong number of arguments for 'bf.add' command
         BF.ADD f c d => -ERR wrong number of arguments for 'bf.add' command
         BF.MADD f b c c => [:0 :1 :0]
         BF.MADD f d => [:1]
         BF.MEXISTS f a z => [:1 :0]
         BF.INFO f => [+Capacity :100 +Size :... +Number of filters :1 +Number of items inserted :4 +Expansion rate :2]
         BF.INFO f items => [:4]
         BF.INFO f rate => -Invalid information value
         BF.RESERVE f 0.1 10 => -ERR item exists
         BF.RESERVE g 0.001 500 EXPANSION 4 => +OK
         BF.RESERVE h 0.001 500 => +OK
         BF.RESERVE g 0.001 500 => -ERR item exists
         BF.INFO g EXPANSION => [:4]
         BF.INSERT i CAP 300 ERR 0.001 NON ITEMS ITEMS a => [:1 :1]
         BF.INFO i => [+Capacity :300 ... +Expansion rate $-1]
         BF.RESERVE j x 10 => -ERR bad error rate
         BF.RESERVE j 1 10 => -ERR error rate must be in the range (0.000000, 1.000000)
         BF.RESERVE j 0.1 0 => -ERR capacity must be in the range [1, 1073741824]
         BF.RESERVE j 0.1 10 NONSCALING EXPANSION 2 => -Nonscaling filters cannot expand
         BF.RESERVE j 1e-9 1073741824 => -ERR Insufficient memory to create filter: ...(--max-filter-size)
         BF.INSERT j CAPACITY 0 ITEMS a => -Bad capacity
         BF.INSERT j CAPACITY 9 ITEMS => -ERR wrong number of arguments for 'bf.insert' command
         BF.INSERT j WHAT ITEMS a => -Unknown argument received
         EXISTS j => :0
         BF.WHAT f a => -ERR unknown command 'BF.WHAT', with args beginning with: 'f' 'a'...
         SET a b => -ERR unknown command 'SET': this is maybeset, which keeps only filters...
         HELLO 3 => {'server' 'maybeset' ... 'proto' :3 ...}
         BF.MADD f a e => [#f #t]
         BF.EXISTS f e => #t
         BF.INFO f CAPACITY => {+Capacity :100}
         BF.INFO i EXPANSION => {+Expansion rate _}",
    );
}

#[test]
fn cuckoo_commands_answer_as_redisbloom_does() {
    replay(
        "CF.DEL c a => -Not found
         CF.COUNT c a => :0
         CF.ADD c a => :1
         CF.ADD c a => :1
         CF.ADDNX c a => :0
         CF.INSERT c ITEMS a b => [:1 :1]
         CF.INSERTNX c NOCREATE ITEMS b d d => [:0 :1 :0]
         CF.COUNT c a => :3
         CF.DEL c b => :1
         CF.DEL c b => :0
         CF.MEXISTS c a b => [:1 :0]
         CF.COMPACT c => +OK
         CF.INFO c => [+Size :... +Number of buckets :512 +Number of filters :1 +Number of items inserted :4 +Number of items deleted :1 +Bucket size :2 +Expansion rate :1 +Max iterations :20]
         CF.RESERVE d 1000 BUCKETSIZE 4 MAXITERATIONS 50 EXPANSION 3 => +OK
         CF.DEBUG d => 'bktsize:4 buckets:256 items:0 deletes:0 filters:1 max_iterations:50 expansion:4'
         CF.RESERVE e 3 => -Capacity must be in the range [2 * BUCKETSIZE, 1073741824]
         CF.RESERVE e 100 BUCKETSIZE 0 => -BUCKETSIZE: value must be in the range [1, 255]
         CF.RESERVE e 100 BUCKETSIZE => -ERR wrong number of arguments for 'cf.reserve' command
         BF.ADD c a => -WRONGTYPE Operation against a key holding the wrong kind of value
         BF.RESERVE c 0.1 10 => -WRONGTYPE...
         BF.EXISTS c a => :0
         BF.ADD f a => :1
         CF.ADD f a => -WRONGTYPE...
         CF.DEL f a => -Not found
         TYPE c => +MBbloomCF
         TYPE f => +MBbloom--
         HELLO 3 => {...}
         CF.INSERT c ITEMS a => [#t]
         CF.INSERTNX c ITEMS a z => [:0 :1]",
    );
}

#[test]
fn a_fixed_filter_refuses_the_first_new_key_past_its_capacity() {
    replay(
        "BF.RESERVE f 0.000001 3 NONSCALING => +OK
         BF.ADD f a => :1
         BF.ADD f a => :0
         BF.ADD f b => :1
         BF.ADD f c => :1
         BF.ADD f d => -ERR non scaling filter is full
         BF.ADD f b => :0
         BF.MADD f a b => [:0 :0]
         BF.MADD f a d b => [:0 -ERR non scaling filter is full]
         BF.MADD f c => [:0]
         BF.INSERT f ITEMS d a => [-ERR non scaling filter is full]
         BF.MEXISTS f a b c d => [:1 :1 :1 :0]",
    );
}

#[test]
fn a_transaction_runs_whole_or_not_at_all() {
    replay(
        "EXEC => -ERR EXEC without MULTI
         MULTI => +OK
         BF.ADD f a => +QUEUED
         MULTI => -ERR MULTI calls can not be nested
         BF.ADD f a => +QUEUED
         CF.ADD f a => +QUEUED
         BF.RESERVE g 0.01 10 => +QUEUED
         BF.ADD h a => +QUEUED
         EXPIRE f 100 => +QUEUED
         EXEC => [:1 :0 -WRONGTYPE... +OK :1 :1]
         MULTI => +OK
         BF.ADD f b => +QUEUED
         BF.ADD f => -ERR wrong number...
         BF.ADD f b => +QUEUED
         EXEC => -EXECABORT Transaction discarded because of previous errors.
         MULTI => +OK
         FLUSHALL => +QUEUED
         DISCARD => +OK
         BF.MEXISTS f a b => [:1 :0]",
    );
}

#[test]
fn further_options_give_a_window_or_a_match_rule() {
    replay(
        "BF.RESERVE hosts 0.000001 100 MATCH domain => +OK
         BF.ADD hosts bad.example => :1
         BF.ADD hosts ?? => -ERR ...
         BF.ADD hosts worse.example => :1
         BF.MEXISTS hosts https://www.bad.example/x good.example worse.example => [:1 :0 :1]
         BF.RESERVE recent 0.000001 1000 WINDOW 1h MATCH text => +OK
         BF.MADD recent Hello HELLO => [:1 :0]
         BF.CARD recent => :1
         MAYBESET.INFO recent => '{...\"kind\":\"window\"...\"window\":3600...}'
         BF.RESERVE typo 0.01 100 WINDOWS 60 => -ERR unknown option 'WINDOWS'
         BF.RESERVE typo 0.01 100 WINDOW=1h => -ERR unknown option 'WINDOW=1h'
         CF.RESERVE typo 100 WINDOW 60 => -ERR a cuckoo filter has no option 'WINDOW'
         CF.RESERVE typo 100 MATCH near => -ERR nothing can be removed...
         BF.MERGE typo recent => -ERR cannot merge 'recent': ...
         BF.RESERVE typo 0.01 100 WINDOW => -ERR no value for WINDOW
         BF.RESERVE typo 0.01 100 WINDOW soon => -ERR bad value 'soon' for WINDOW
         BF.RESERVE typo 0.01 100 MATCH what => -ERR invalid match rule...
         EXISTS typo => :0",
    );
}

#[test]
fn filters_merge_unless_they_differ() {
    replay(
        "BF.RESERVE a 0.0001 1000 => +OK
         BF.RESERVE b 0.0001 1000 => +OK
         BF.ADD a x => :1
         BF.ADD b y => :1
         BF.ADD small z => :1
         EXPIRE a 100 => :1
         BF.MERGE all a b => +OK
         BF.MEXISTS all x y z => [:1 :1 :0]
         TTL all => :-1
         BF.MERGE a a b small => -ERR cannot merge 'small': ...
         BF.MERGE a b none => -ERR cannot merge 'none': ...
         BF.EXISTS a y => :0
         BF.MERGE a a b => +OK
         BF.EXISTS a y => :1
         CF.ADD c x => :1
         CF.RESERVE d 50000 => +OK
         CF.INSERT d ITEMS x y => [:1 :1]
         CF.MERGE c d => +OK
         CF.COUNT c x => :2
         BF.MERGE a c => -WRONGTYPE...",
    );
}

#[test]
fn filters_with_the_defaults_grow_and_keep_their_rate() {
    let sandbox = Sandbox::new();
    let (_server, mut client) = start(&sandbox, "");
    client.pipeline(&["CF.ADD same a"; 300]);
    client
        .expect("CF.DEL same a => :1 \n CF.INFO same => [... +Number of items inserted :299 ...]");
    for (add, check, most) in
        [("BF.MADD b", "BF.MEXISTS b", 700), ("CF.INSERT c ITEMS", "CF.MEXISTS c", 90)]
    {
        let adds = Vec::from_iter(
            (0..50).map(|part| format!("{add} {}", keys(1000 * part..1000 * (part + 1)))),
        );
        assert!(client.pipeline(&adds).iter().all(|reply| !reply.contains('-')));
        assert!(!client.call(&format!("{check} {}", keys(0..50_000))).contains(":0"));
        let hits = client.call(&format!("{check} {}", keys(50_000..100_000))).matches(":1").count();
        assert!(hits < most, "{check}: {hits}");
    }
}
