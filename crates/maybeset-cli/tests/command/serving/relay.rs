//! A TCP relay on loopback, which counts what passes and can cut it off.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use super::server::Server;

pub struct Relay {
    pub url: String,
    counts: Arc<Counts>,
}

struct Counts {
    bytes: AtomicU64,
    /// A connection is closed before it passes more than this.
    limit: AtomicU64,
}

impl Relay {
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let counts = Arc::new(Counts { bytes: 0.into(), limit: u64::MAX.into() });
        let (address, shared) = (server.address.clone(), counts.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&address) else { return };
                let (other_client, other_server) =
                    (client.try_clone().unwrap(), server.try_clone().unwrap());
                for (from, to) in [(client, server), (other_server, other_client)] {
                    let counts = shared.clone();
                    thread::spawn(move || pass(from, to, &counts));
                }
            }
        });
        Self { url, counts }
    }

    /// The bytes so far in both directions, headers included.
    pub fn bytes(&self) -> u64 {
        self.counts.bytes.load(SeqCst)
    }

    pub fn cut_connections_after(&self, bytes: u64) {
        self.counts.limit.store(bytes, SeqCst);
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, counts: &Counts) {
    let (mut buffer, mut passed) = ([0; 1024], 0);
    let _ = to.set_nodelay(true);
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        passed += len as u64;
        counts.bytes.fetch_add(len as u64, SeqCst);
        if passed > counts.limit.load(SeqCst) || to.write_all(&buffer[..len]).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
