//! What the demo needs of the computer that it runs on.

use std::net::{Ipv4Addr, TcpListener};

use rustix::process::{Resource, getrlimit, setrlimit};

/// A guest takes one for its port and one for each end of its console, and the usual limit is 1,024.
const OPEN_FILES: u64 = 4096;

/// Whether each mock guest can have an address of its own. macOS routes only 127.0.0.1.
pub(crate) fn routes_all_of_loopback() -> bool {
    TcpListener::bind((Ipv4Addr::new(127, 0, 0, 2), 0)).is_ok()
}

/// Raises this process's limit as far as the largest fleet needs, if it may.
pub(super) fn allow_open_files() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.map(|current| current.max(OPEN_FILES).min(limit.maximum.unwrap_or(u64::MAX)));
    // Most fleets fit anyway, and a guest that cannot listen is reported.
    let _ = setrlimit(Resource::Nofile, limit);
}
