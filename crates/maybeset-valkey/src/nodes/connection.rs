//! One connection to a server, and the replies that come over it.
//!
//! The redis crate's own checks a certificate only against the address that it connects to, takes a
//! handled signal for a broken connection, and hides why a login failed.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use redis::{Cmd, Value};

use crate::locator::Address;

/// No reply that is asked for comes near these limits.
const LONGEST_LINE: u64 = 1 << 16;
const DEEPEST_REPLY: u32 = 16;
/// The most that is reserved on the word of a length, before the bytes have come.
const LONGEST_RESERVE: usize = 8 << 20;

/// A TCP stream whose reads and writes time out, and go on after a handled signal.
pub(super) struct Socket {
    stream: TcpStream,
    timeout: Duration,
}

impl Socket {
    pub(crate) fn connect((host, port): &Address, timeout: Duration) -> io::Result<Self> {
        let mut failure = io::Error::other("its name leads to no address");
        for address in (host.as_str(), *port).to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, timeout) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    stream.set_read_timeout(Some(timeout))?;
                    stream.set_write_timeout(Some(timeout))?;
                    return Ok(Self { stream, timeout });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// A signal starts the system's timeout again, so a profiler's timer would keep it from ending.
    fn through_signals(
        &mut self,
        mut call: impl FnMut(&mut TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let started = Instant::now();
        loop {
            match call(&mut self.stream).map_err(|error| (error.kind(), error)) {
                Err((ErrorKind::Interrupted, _)) if started.elapsed() < self.timeout => {}
                Err((ErrorKind::Interrupted | ErrorKind::WouldBlock, _)) => {
                    return Err(ErrorKind::TimedOut.into());
                }
                result => return result.map_err(|(_, error)| error),
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.through_signals(|stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.through_signals(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

/// It is of no further use after any error. Bytes that are not replies give [`ErrorKind::Unsupported`].
pub(super) struct Connection(BufReader<Box<dyn Stream>>);

impl Connection {
    pub(super) fn over(stream: Box<dyn Stream>) -> Self {
        Self(BufReader::with_capacity(1 << 16, stream))
    }

    pub(super) fn send(&mut self, packed: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(packed)?;
        self.0.get_mut().flush()
    }

    pub(super) fn receive(&mut self) -> io::Result<Value> {
        read_reply(&mut self.0, &mut Vec::new(), DEEPEST_REPLY)
    }

    pub(super) fn call(&mut self, command: &Cmd) -> io::Result<Value> {
        self.send(&command.get_packed_command())?;
        self.receive()
    }
}

/// Reads one value of RESP2. `line` is scratch space.
fn read_reply(reader: &mut impl BufRead, line: &mut Vec<u8>, depth: u32) -> io::Result<Value> {
    let not_a_reply = || io::Error::from(ErrorKind::Unsupported);
    let closed = || io::Error::new(ErrorKind::ConnectionReset, "it closed the connection");
    line.clear();
    reader.take(LONGEST_LINE).read_until(b'\n', line)?;
    let [kind, text @ .., b'\r', b'\n'] = &line[..] else {
        let is_cut_short = !line.ends_with(b"\n") && (line.len() as u64) < LONGEST_LINE;
        return Err(if is_cut_short { closed() } else { not_a_reply() });
    };
    let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
    match (kind, number) {
        // A refusal may quote a command's arguments, which need not be text.
        (b'+' | b'-', _) => redis::parse_redis_value(String::from_utf8_lossy(line).as_bytes())
            .map_err(|_| not_a_reply()),
        (b':', Some(number)) => Ok(Value::Int(number)),
        (b'$' | b'*', Some(-1)) => Ok(Value::Nil),
        (b'$', Some(length @ 0..)) => {
            let mut bytes = Vec::with_capacity(LONGEST_RESERVE.min(length as usize) + 2);
            if reader.take(length as u64 + 2).read_to_end(&mut bytes)? as u64 != length as u64 + 2 {
                return Err(closed());
            }
            if !bytes.ends_with(b"\r\n") {
                return Err(not_a_reply());
            }
            bytes.truncate(length as usize);
            Ok(Value::BulkString(bytes))
        }
        (b'*', Some(length @ 0..)) if depth > 0 => {
            let items = (0..length).map(|_| read_reply(reader, line, depth - 1));
            items.collect::<io::Result<_>>().map(Value::Array)
        }
        _ => Err(not_a_reply()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(mut bytes: &[u8]) -> Result<Value, ErrorKind> {
        read_reply(&mut bytes, &mut Vec::new(), DEEPEST_REPLY).map_err(|error| error.kind())
    }

    #[test]
    fn a_reply_is_read_whole_or_not_at_all() {
        let reply = b"*6\r\n+OK\r\n:-3\r\n$3\r\na\r\n\r\n$-1\r\n*1\r\n$0\r\n\r\n-BUSY wait\r\n";
        assert_eq!(read(reply).unwrap(), redis::parse_redis_value(reply).unwrap());
        for length in 0..reply.len() {
            assert_eq!(read(&reply[..length]), Err(ErrorKind::ConnectionReset), "{length}");
        }
        assert_eq!(read(b"$9223372036854775807\r\n"), Err(ErrorKind::ConnectionReset));
    }

    #[test]
    fn other_bytes_are_refused() {
        let (deep, long) = (b"*1\r\n".repeat(100), vec![b'+'; 1 << 20]);
        for bytes in [&b"HTTP/1.1 400\r\n"[..], b"\n", b"$-2\r\n", b"$1\r\nabc", &deep, &long] {
            assert_eq!(read(bytes), Err(ErrorKind::Unsupported));
        }
    }
}
