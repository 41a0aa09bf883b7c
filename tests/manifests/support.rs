//! A valid fleet to vary, and ways to run `vsictl` on it.

use std::fs;
use std::process::Command;

use machine_api_provider_ibmcloud::manifests::{Manifests, Sources};
use tempfile::TempDir;

pub use crate::run::Run;

pub const SET: &str = include_str!("set.yaml");
pub const NAMESPACE: &str = "openshift-machine-api";
pub const KEY: &str = "Zq7-hunter2-Zq7";
pub const STUB: &str = r#"{"ignition":{"version":"3.4.0","config":{"merge":[{"source":"https://mcs.invalid/w"}]}}}"#;

/// The set, with one piece of its text changed.
#[track_caller]
pub fn set_with(old: &str, new: &str) -> String {
    assert!(SET.contains(old), "the set has no {old:?}");
    SET.replace(old, new)
}

/// The set, with a further line in its providerSpec.
pub fn set_with_field(line: &str) -> String {
    format!("{SET}          {line}\n")
}

pub fn secret(name: &str, body: &str) -> String {
    format!("---\napiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\n{body}\n")
}

pub fn key_secret() -> String {
    secret("cloud-key", &format!("stringData: {{ibmcloud_api_key: {KEY}}}"))
}

pub fn user_data_secret(user_data: &str) -> String {
    secret("web-boot", &format!("stringData:\n  userData: '{user_data}'"))
}

pub fn infrastructure(endpoints: &str) -> String {
    let status = format!("{{platformStatus: {{ibmcloud: {{serviceEndpoints: [{endpoints}]}}}}}}");
    format!(
        "---\napiVersion: config.openshift.io/v1\nkind: Infrastructure\nmetadata: {{name: cluster}}\nstatus: {status}\n"
    )
}

#[track_caller]
pub fn load(text: &str) -> Manifests {
    Sources::from_text("f.yaml", text).load().unwrap_or_else(|errors| panic!("{errors}"))
}

/// A working directory.
pub struct Desk(pub TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn vsictl(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vsictl"));
        command.args(arguments.split(' ')).current_dir(self.0.path()).env_remove("IBMCLOUD_API_KEY");
        command.env("NO_PROXY", "127.0.0.1");
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.vsictl(arguments))
    }
}

/// `vsictl validate --offline` on one file, `f.yaml`.
pub fn validate(content: impl AsRef<[u8]>) -> Run {
    Desk::new().with("f.yaml", content).run("validate --offline -f f.yaml")
}

impl Run {
    /// It failed with exactly this many errors.
    #[track_caller]
    pub fn has_errors(&self, count: usize) -> &Self {
        assert_eq!(self.exits(1).stdout.matches(": error: ").count(), count, "{}", self.stdout);
        self
    }
}
