//! What is refused before it is a command, and very large pipelines.

use super::client::{Client, frame, keys, start};
use crate::sandbox::Sandbox;

#[test]
fn a_bad_frame_ends_the_connection_after_the_commands_before_it() {
    let sandbox = Sandbox::new();
    let (server, mut client) = start(&sandbox, "--max-batch 1000");
    client.expect("BF.ADD f a => :1");
    for (bytes, why) in [
        (
            &b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/plain\r\n\r\nFLUSHALL\r\n"
                [..],
            "not for HTTP",
        ),
        (b"\x16\x03\x01\nFLUSHALL\n", "control character"),
        (b"*3\r\n$6\r\nBF.ADD\r\n$1\r\nf\r\n$999999999\r\n", "--max-body"),
        (b"*2000000000\r\n", "--max-batch"),
        (b"*1\r\n$-5\r\nFLUSHALL\r\n", "invalid bulk length"),
        (b"*1\r\n*1\r\n", "expected '$'"),
        (&[b'a'; 70_000], "too big inline request"),
    ] {
        let mut sender = Client::of(&server);
        sender.write([b"BF.EXISTS f \"a\"\r\n", bytes].concat());
        let replies = [(); 3].map(|()| sender.reply());
        assert!(
            replies[1].starts_with("-ERR Protocol error") && replies[1].contains(why),
            "{replies:?}"
        );
        assert_eq!((&*replies[0], &*replies[2]), (":1", ""));
    }
    client.expect(&format!(
        "BF.MADD f {} => -ERR ...(--max-batch) \n BF.CARD f => :1",
        keys(0..1001)
    ));
    assert!(client.call_with(&["no\r\n+OK"]).starts_with("-ERR unknown command 'no  +OK'"));
    client.expect("QUIT => +OK");
    assert_eq!(client.reply(), "");
}

#[test]
fn a_client_may_send_a_whole_pipeline_before_it_reads() {
    let sandbox = Sandbox::new();
    let (server, mut client) = start(&sandbox, "");
    // The replies are more than the two sockets hold.
    let text = "x".repeat(4000);
    client.write(frame(&["ECHO", &text]).repeat(5000));
    client.write(frame(&["BF.ADD", "f", &"y".repeat(3 << 20)]));
    client.stream.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert!((0..5000).all(|_| client.reply().len() == text.len() + 2));
    assert_eq!([client.reply(), client.reply()], [":1", ""]);
    let _idle = Client::of(&server);
    server.stop();
    assert!(sandbox.is_flushed("d/f.mbs"));
}

#[test]
fn a_transaction_whose_replies_are_too_large_says_that_it_has_run() {
    let sandbox = Sandbox::new();
    let (_server, mut client) = start(&sandbox, "");
    client.expect("BF.RESERVE big 0.001 3000000 => +OK");
    let cursor = client.call("BF.SCANDUMP big 1");
    let first = cursor[2..].split(' ').next().unwrap().parse::<u64>().unwrap() - 1;
    let chunks = vec![format!("BF.SCANDUMP big {first}"); 20];
    let commands = [
        vec!["MULTI".into()],
        chunks,
        ["BF.ADD f a", "EXEC", "BF.EXISTS f a"].map(Into::into).into(),
    ];
    let replies = client.pipeline(&commands.concat());
    assert!(replies[22].starts_with("-ERR the transaction has run"), "{:.100}", replies[22]);
    assert_eq!(replies[23], ":1");
}
