//! API servers. One costs seconds of CPU to start, so each is lent to one test after another.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

/// A static is never dropped. These servers stop when this process ends, however it does, and their stdin closes.
static IDLE: Mutex<Vec<Server>> = Mutex::new(Vec::new());

struct Server {
    script: Child,
    folder: PathBuf,
}

impl Server {
    fn start(options: &[&str]) -> Self {
        let root = tempfile::Builder::new().prefix("api-server-").tempdir().unwrap().keep();
        let mut log = tempfile::tempfile().unwrap();
        let script = Command::new("bash")
            .args(["-c", r#"trap 'rm -rf "$ROOT"' EXIT; "$0" --until-eof "$@" "$ROOT""#])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/hack/api-server"))
            .args(options)
            .env("ROOT", &root)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(log.try_clone().unwrap())
            .spawn()
            .expect("bash runs");
        let mut server = Self { script, folder: root };
        // The script has a time limit of its own.
        while !server.folder.join("ready").exists() {
            assert!(server.is_running(), "the API server did not start: {}", whole(&mut log));
            std::thread::sleep(Duration::from_millis(50));
        }
        server
    }

    fn is_running(&mut self) -> bool {
        self.script.try_wait().unwrap().is_none()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        drop(self.script.wait());
    }
}

fn whole(file: &mut File) -> String {
    std::io::Seek::rewind(file).unwrap();
    std::io::read_to_string(file).unwrap()
}

/// One request in the audit log.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub verb: String,
    /// Such as `machines` or `machines/status`.
    pub resource: String,
    pub name: String,
    pub code: u64,
}

/// A server that one test has to itself for now.
pub struct Loan {
    server: Option<Server>,
    shared: bool,
    folder: PathBuf,
    forgotten_bytes: AtomicUsize,
}

impl Loan {
    pub fn shared() -> Self {
        let idle = IDLE.lock().pop().and_then(|mut server| server.is_running().then_some(server));
        Self::of(idle.unwrap_or_else(|| Server::start(&[])), true)
    }

    pub fn private(options: &[&str]) -> Self {
        Self::of(Server::start(options), false)
    }

    fn of(server: Server, shared: bool) -> Self {
        Self { folder: server.folder.clone(), server: Some(server), shared, forgotten_bytes: AtomicUsize::new(0) }
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.folder.join(format!("{user}.kubeconfig"))
    }

    pub fn etcd_socket(&self) -> PathBuf {
        self.folder.join("etcd.sock:0")
    }

    /// The audit log's complete lines.
    fn audit_log(&self) -> String {
        let mut log = fs::read_to_string(self.folder.join("audit.log")).unwrap();
        log.truncate(log.rfind('\n').map_or(0, |end| end + 1));
        log
    }

    pub fn requests(&self) -> Vec<Request> {
        let read = |line: &str| {
            let entry: Value = serde_json::from_str(line).unwrap();
            let (object, text) = (&entry["objectRef"], |value: &Value| value.as_str().unwrap_or_default().to_string());
            let resource: Vec<_> = ["resource", "subresource"].iter().filter_map(|key| object[key].as_str()).collect();
            let code = entry["responseStatus"]["code"].as_u64().unwrap_or_default();
            Request { verb: text(&entry["verb"]), resource: resource.join("/"), name: text(&object["name"]), code }
        };
        self.audit_log()[self.forgotten_bytes.load(Ordering::Relaxed)..].lines().map(read).collect()
    }

    pub fn forget_requests(&self) {
        self.forgotten_bytes.store(self.audit_log().len(), Ordering::Relaxed);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        IDLE.lock().extend(self.server.take_if(|_| self.shared));
    }
}
