//! An HTTP client that adds batches of new keys, for `serve`.
//!
//! wrk would have to make each request in Lua, which takes as long as the server does to answer it. This
//! client makes its requests beforehand, and changes one byte of each line before it sends one again.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};

use crate::rounds::timed;

const CONNECTIONS: usize = 4;

/// Each line ends with `#` and one of these, a different one for each time that it is sent.
const MARKS: &[u8] = b"0123456789";

struct Request {
    bytes: Vec<u8>,
    /// The offset of each line's mark.
    marks: Vec<usize>,
}

impl Request {
    fn new(address: &str, filter: &str, urls: &[&str]) -> Self {
        let len: usize = urls.iter().map(|url| url.len() + "#0\n".len()).sum();
        let head = format!(
            "POST /filters/{filter}/add HTTP/1.1\r\nHost: {address}\r\nContent-Type: text/plain\r\n\
             Content-Length: {len}\r\n\r\n"
        );
        let (mut bytes, mut marks) = (head.into_bytes(), Vec::new());
        for url in urls {
            bytes.extend(url.bytes().chain(*b"#0\n"));
            marks.push(bytes.len() - 2);
        }
        Self { bytes, marks }
    }
}

/// Adds ten new keys for each of the URLs, in batches of this size. It gives the keys and the seconds.
pub fn add(address: &str, filter: &str, urls: &[&str], batch: usize) -> Result<(f64, f64)> {
    let mut requests =
        Vec::from_iter(urls.chunks(batch).map(|urls| Request::new(address, filter, urls)));
    let connect = |_| {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(BufReader::new(stream))
    };
    let mut connections = (0..CONNECTIONS).map(connect).collect::<Result<Vec<_>>>()?;
    let (batches, mut new) = (requests.len(), 0);
    let total = MARKS.len() * batches;
    let ((), seconds) = timed(|| {
        for number in 0..total + CONNECTIONS {
            let connection = &mut connections[number % CONNECTIONS];
            if number >= CONNECTIONS {
                new += read_new(connection)?;
            }
            if number < total {
                let Request { bytes, marks } = &mut requests[number % batches];
                marks.iter().for_each(|&offset| bytes[offset] = MARKS[number / batches]);
                connection.get_mut().write_all(bytes)?;
            }
        }
        Ok(())
    })?;
    let keys = MARKS.len() * urls.len();
    ensure!(keys - new < 10, "the server called only {new} of {keys} keys new");
    Ok((keys as f64, seconds))
}

/// Reads an answer, and counts the keys that it calls new.
fn read_new(connection: &mut BufReader<TcpStream>) -> Result<usize> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(connection.read_line(&mut head)? > 0, "the server closed the connection");
    }
    ensure!(head.starts_with("HTTP/1.1 200"), "an add failed: {head}");
    let len = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; len.context("an answer has no length")?.parse()?];
    connection.read_exact(&mut body)?;
    Ok(body.iter().filter(|&&byte| byte == b'1').count())
}
