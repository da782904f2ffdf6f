//! `--match`, the lists that a domain filter is built from, and `--headroom`.

use crate::sandbox::Sandbox;

#[test]
fn each_rule_is_kept_with_the_filter_and_applied_by_check() {
    let sandbox = Sandbox::new();
    for (rule, entry, matches, others) in [
        ("url", "http://a.example/x", "HTTP://A.example:80/y/../x#z\n", "http://a.example/X\n"),
        ("domain", "a.example", "https://B.A.example:8443/x\nme@a.example\n", "na.example\n\n?\n"),
        (
            "phrase",
            "free money\n \n赌博",
            "Get ＦＲＥＥ  money!\n网上赌博网站\n",
            "carefree money\n\n",
        ),
    ] {
        for kind in ["bloom", "static", "counting"] {
            let build = format!("build f.mbs --force --match {rule} --kind {kind}");
            sandbox.feed(&build, entry).succeeds();
            assert_eq!(sandbox.members("f.mbs", &format!("{others}{matches}")), matches);
        }
        let counted: String = matches.lines().map(|line| format!("1\t{line}\n")).collect();
        sandbox.feed("check --counts f.mbs", matches).succeeds().prints(counted);
        assert_eq!(sandbox.info("f.mbs")["match"], rule);
    }
}

#[test]
fn dedup_compares_entries() {
    let outcome =
        Sandbox::new().feed("dedup --match domain", "a.example\nhttp://A.example/x\nb.a.example\n");
    outcome.succeeds().prints("a.example\nb.a.example\n");
}

#[test]
fn like_passes_the_rule_on_and_a_state_must_agree() {
    let sandbox = Sandbox::new();
    sandbox.feed("build a.mbs --phrase-length 2 --capacity 9", "one two\n").succeeds();
    sandbox.feed("build b.mbs --like a.mbs", "x\none two three\n").fails(&[":2:", "entry"]);
    sandbox.feed("build b.mbs --like a.mbs", "x\n").succeeds();
    assert_eq!(sandbox.info("b.mbs")["phrase_length"], 2);
    sandbox.run("build c.mbs --like a.mbs --match url").fails(&["phrase", "url"]);
    sandbox.run("build c.mbs --capacity 9").succeeds();
    sandbox.run("dedup --state c.mbs --like a.mbs").fails(&["exact", "phrase"]);
}

#[test]
fn headroom_multiplies_the_capacity() {
    let sandbox = Sandbox::new();
    for (flags, capacity) in [("--headroom 3", 6), ("--headroom 1.5 --capacity 100", 150)] {
        sandbox.feed(&format!("build f.mbs --force {flags}"), "a\nb\n").succeeds();
        assert_eq!(sandbox.info("f.mbs")["capacity"], capacity);
    }
    sandbox.run("build g.mbs --headroom 0.5").fails(&["1 to 1000"]);
    sandbox.run("build g.mbs --headroom 2 --like f.mbs").fails(&["--headroom"]);
}

const USABLE: &str = "\
# A comment that names no.example

 a.example\t# why
*.b.example
.c.example
https://d.example/
@e.example
bücher.example
192.0.2.7
127.0.0.1 localhost localhost.localdomain
fe80::1%lo0 localhost
ff02::1 ip6-allnodes
255.255.255.255 broadcasthost
0.0.0.0 0.0.0.0
0.0.0.0\tf.example  g.example#no.example
[Adblock Plus 2.0]
! no.example
||h.example^
i.example
";

const HOSTS: &str = "a.example\nx.b.example\nc.example\nd.example\ne.example\n\
    xn--bcher-kva.example\n192.0.2.7\nf.example\ng.example\nh.example\ni.example\n";
const NO_HOSTS: &str = "no.example\nexample\nlocalhost\nip6-allnodes\nbroadcasthost\n0.0.0.0\n\
    127.0.0.1\nminer.js\nx.top\n";

#[test]
fn lists_of_every_syntax_give_their_hosts_to_build_add_and_remove() {
    let (sandbox, asked) = (Sandbox::new(), format!("{NO_HOSTS}{HOSTS}"));
    sandbox.feed("build f.mbs --match domain --kind counting --headroom 1", USABLE).succeeds();
    assert_eq!(sandbox.info("f.mbs")["capacity"], HOSTS.lines().count());
    assert_eq!(sandbox.members("f.mbs", &asked), HOSTS);
    sandbox.feed("remove f.mbs", USABLE.replace('\n', "\r")).succeeds();
    assert_eq!(sandbox.members("f.mbs", &asked), "");
    sandbox.feed("add f.mbs", USABLE.replace('\n', "\r\n")).succeeds();
    assert_eq!(sandbox.members("f.mbs", &asked), HOSTS);
}

#[test]
fn a_line_that_is_not_about_a_whole_host_is_counted_and_never_an_entry() {
    let lines = [
        "||no.example^$third-party",
        "||no.example/ads/",
        "||no.example^*/ad.js",
        "||no.example:8080^",
        "||no.",
        "||no*.example^",
        "|https://no.example/",
        "no.example/path",
        "https://no.example/path",
        "https://no.example?q",
        "no.example##.banner",
        "no.example#@#.banner",
        "no.example##div > a",
        "me@no.example",
        "no.example is bad",
        "no..example",
        "127.0.0.1/8",
        "127.0.1.1 example",
        "/no.example/",
        "miner.js",
        ".top",
    ];
    let sandbox = Sandbox::new();
    sandbox.write("list", format!("||a.example^\n{}\ni.example\n", lines.join("\n")));
    let report = format!("could not use {} lines", lines.len());
    sandbox.run("build f.mbs --match domain list").exits(0).says(&[
        &report,
        "list:15:",
        "mail address",
    ]);
    let members = sandbox.members("f.mbs", &format!("{NO_HOSTS}{HOSTS}"));
    assert_eq!(members, "a.example\ni.example\n");
}

#[test]
fn a_blank_line_in_a_list_is_skipped_quietly_under_every_rule() {
    let sandbox = Sandbox::new();
    for rule in ["exact", "url", "domain", "phrase"] {
        for kind in ["bloom", "static"] {
            let build = format!("build f.mbs --force --kind {kind} --match {rule}");
            sandbox.feed(&build, "\nads.example\n\r\n\n").succeeds();
            assert_eq!(sandbox.members("f.mbs", "\nads.example\nother.test\n"), "ads.example\n");
        }
    }
}
