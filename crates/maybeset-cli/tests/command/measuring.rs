//! `measure`

use maybeset::prelude::*;
use serde_json::Value;

use crate::sandbox::{Sandbox, assert_near, urls};

#[track_caller]
fn measure(sandbox: &Sandbox, arguments: &str, status: i32) -> Value {
    let outcome = sandbox.run(&format!("measure --json --threads 2 {arguments}"));
    serde_json::from_str(&outcome.exits(status).text()).unwrap()
}

#[track_caller]
fn assert_follows_the_model(report: &Value) {
    let [measured, modelled, samples] =
        ["measured_rate", "modelled_rate", "samples"].map(|name| report[name].as_f64().unwrap());
    // A low rate gives few hits, so the measurement may be four standard deviations off.
    assert_near(measured, modelled, (4.0 / (modelled * samples).sqrt()).max(0.2));
}

#[test]
fn every_kind_keeps_its_promise_under_every_match_rule() {
    let sandbox = Sandbox::new();
    for &kind in Kind::ALL {
        // Each lookup under url-prefix takes 304 probes, so one kind stands for all there.
        for &rule in MatchRule::ALL
            .iter()
            .filter(|rule| !rule.has_features())
            .filter(|&&rule| rule != MatchRule::UrlPrefix || kind == Kind::Bloom)
        {
            let options = Options::new().kind(kind).sized_for(20_000).rate(0.1).match_rule(rule);
            let minute = std::time::Duration::from_secs(60);
            let model = match kind {
                Kind::Static => {
                    Static::from_options((0..20_000).map(|n| format!("{n}.test")), &options)
                        .map(Filter::Static)
                }
                Kind::Window => Filter::from_options(&options.window(minute)),
                _ => Filter::from_options(&options),
            };
            model.unwrap().save(sandbox.path("model.mbs")).unwrap();
            let report = measure(&sandbox, "--like model.mbs --samples 30k", 0);
            assert_eq!(report["kind"], kind.name());
            assert_eq!(report["verdict"], "kept", "{rule}: {report}");
            assert_eq!(report["false_negatives"], 0);
            assert_follows_the_model(&report);
        }
    }
}

#[test]
fn an_overfull_filter_breaks_its_promise_unless_it_grows() {
    let sandbox = Sandbox::new();
    let flags = "--keys int --capacity 20k --rate 1% --fill 3 --samples 300k";
    for (kind, status) in [("bloom", 1), ("classic", 1), ("scalable", 0), ("window", 0)] {
        let report = measure(&sandbox, &format!("--kind {kind} {flags}"), status);
        assert_eq!(report["verdict"], ["kept", "broken"][status as usize]);
        assert_follows_the_model(&report);
    }
    sandbox.run(&format!("measure --kind cuckoo {flags}")).fails(&["is full"]);
}

#[test]
fn an_existing_filter_is_judged_and_left_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox
        .feed("build f.mbs --capacity 1000 --rate 1% --when-full overfill", urls(0..3000))
        .exits(0);
    let before = sandbox.read("f.mbs");
    let text = sandbox.run("measure f.mbs --samples 10k --plot f.svg").exits(1).text();
    assert!(text.contains("broken") && text.contains("past its capacity"), "{text}");
    assert_eq!(sandbox.text("f.svg").matches("<circle").count(), 2);
    sandbox.run("measure f.mbs --plot f.mbs").fails(&["same file"]);
    sandbox.run("measure --plot f.mbs").fails(&["f.mbs", ".svg"]);
    sandbox.run("measure f.mbs --rate 2%").fails(&["0.01", "0.02"]);
    assert!(sandbox.read("f.mbs") == before);
}

#[test]
fn too_small_a_sample_is_inconclusive_and_the_one_that_it_names_is_not() {
    let sandbox = Sandbox::new();
    let flags = "--keys int --capacity 10k --rate 1e-3";
    let report = measure(&sandbox, &format!("{flags} --samples 1000"), 0);
    assert_eq!(report["verdict"], "inconclusive");
    let report = measure(&sandbox, &format!("{flags} --samples {}", report["samples_needed"]), 0);
    assert_eq!(report["verdict"], "kept");
}

#[test]
fn the_user_s_keys_are_counted_once_each() {
    let sandbox = Sandbox::new();
    sandbox.write("keys.txt", urls(0..60_000).repeat(2));
    let report = measure(&sandbox, "--rate 10% --from keys.txt", 0);
    assert_eq!([&report["capacity"], &report["samples"]], [30_000, 30_000]);
    assert_follows_the_model(&report);

    sandbox.feed("build f.mbs --rate 10%", urls(60_000..70_000)).succeeds();
    let report = measure(&sandbox, "f.mbs --from keys.txt", 0);
    let reported = sandbox.members("f.mbs", &urls(0..60_000)).lines().count();
    assert_eq!([&report["samples"], &report["false_positives"]], [60_000, reported]);
}

#[test]
fn a_key_that_an_entry_covers_is_no_false_positive() {
    let sandbox = Sandbox::new();
    for (rule, keys) in [
        (MatchRule::Domain, "a.com\nb.com\nA.com\nhttps://x.a.com/\n# note\nc.com\n"),
        (MatchRule::Phrase, "red fox\nhen\nthe Red  Fox ran\nred wolf\n"),
    ] {
        let model = Bloom::from_options(&Options::new().capacity(2).match_rule(rule)).unwrap();
        model.save(sandbox.path("model.mbs")).unwrap();
        sandbox.write("keys.txt", keys);
        let report = measure(&sandbox, "--like model.mbs --from keys.txt", 0);
        assert_eq!([&report["samples"], &report["false_positives"]], [1, 0], "{rule}");
    }
}

#[test]
fn each_thread_count_is_timed() {
    let report = measure(&Sandbox::new(), "--threads 3 --capacity 1 --samples 1", 0);
    let rows = report["speed"].as_array().unwrap().iter();
    let rows: Vec<_> = rows.map(|row| format!("{} {}", row["operation"], row["threads"])).collect();
    assert_eq!(rows, [r#""lookup" 2"#, r#""lookup" 3"#, r#""insert" 2"#, r#""insert" 3"#]);
}

#[test]
fn the_plot_has_a_mark_for_each_fill_that_the_kind_takes() {
    let sandbox = Sandbox::new();
    for &kind in Kind::ALL {
        let flags = "--capacity 4000 --rate 5% --samples 5k --plot rate.svg";
        measure(&sandbox, &format!("--kind {kind} {flags}"), 0);
        let svg = sandbox.text("rate.svg");
        // The legend has one mark of each sort.
        let marks = svg.matches("<circle").count() + svg.matches("<path").count() - 2;
        assert_eq!(marks, if kind == Kind::Cuckoo { 8 } else { 16 }, "{kind}");
        assert!(svg.contains("<polyline") && !svg.contains("NaN") && !svg.contains("inf"));
    }
}

#[test]
fn what_cannot_be_measured_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("few.txt", "1\n2\nthree\n");
    sandbox.write("few.svg", "1\n2\n");
    for (flags, words) in [
        ("--samples 0", "at least 1"),
        ("--fill NaN", "0.001 to 1000"),
        ("--threads 0", "1..=256"),
        ("--rate 0", "below 1"),
        ("missing.mbs", "missing.mbs"),
        ("--from few.txt --capacity 10", "has 3 distinct keys"),
        ("--from few.txt --keys int", "few.txt:3"),
        ("--plot few.txt", "ending in .svg"),
        ("--from few.svg --plot few.svg", "same file"),
        ("--from /dev/null", "has 0 distinct keys"),
    ] {
        sandbox.run(&format!("measure {flags}")).fails(&[words]).prints("");
    }
}
