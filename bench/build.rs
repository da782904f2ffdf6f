//! Compiles the Boost.Bloom contender for this CPU, to be linked into the harness.

use std::path::Path;

const SOURCE: &str = "src/contenders/boost.cpp";
const HEADERS: &str = "../.tools/boost/include";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rerun-if-changed={HEADERS}/boost/version.hpp");
    // Linting links nothing, so it can do without Boost.
    if cfg!(clippy) {
        return;
    }
    if !Path::new(HEADERS).join("boost/bloom.hpp").exists() {
        println!("cargo::error=Boost.Bloom is not in {HEADERS}; run bench/install first");
        return;
    }
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(3)
        .flag("-march=native")
        .define("NDEBUG", None)
        .flags(["-isystem", HEADERS])
        .file(SOURCE)
        .compile("boost_bloom");
}
