//! `maybeset delete`, on files.

use crate::sandbox::Sandbox;

#[test]
fn only_a_filter_is_deleted() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "a\n");
    sandbox.run("build a.mbs list").succeeds();
    sandbox.run("delete list").fails(&["list: not a maybeset filter"]);
    sandbox.run("delete .").fails(&["not a maybeset filter"]);
    sandbox.run("delete a.mbs").succeeds();
    sandbox.run("delete a.mbs").fails(&["a.mbs: no such filter"]);
    assert_eq!(sandbox.files(), ["list"]);
}
