//! `vsictl demo`, as a newcomer runs it.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod incidents;
mod rehearsals;

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;

const FLEET: &str = include_str!("../../examples/fleet.yaml");

/// A finished demo.
struct Demo {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Demo {
    fn run(args: &[&str]) -> Self {
        Self::run_with(args, None, &[])
    }

    /// The result of rehearsing `incident` with `manifests`, which must keep every promise.
    fn rehearse(incident: &str, manifests: &str) -> Value {
        Self::run_with(&["--incident", incident, "-o", "json"], Some(manifests), &[]).result()
    }

    /// Runs in an empty directory, and checks that nothing is left in it.
    fn run_with(args: &[&str], manifests: Option<&str>, environment: &[(&str, &str)]) -> Self {
        let (files, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut command = Command::new(env!("CARGO_BIN_EXE_vsictl"));
        command.arg("demo").args(args).current_dir(&home).env("TMPDIR", home.path()).envs(environment.iter().copied());
        if let Some(manifests) = manifests {
            let file = files.path().join("own.yaml");
            fs::write(&file, manifests).unwrap();
            command.arg("-f").arg(file);
        }
        let Output { status, stdout, stderr } = command.output().unwrap();
        assert_eq!(fs::read_dir(&home).unwrap().count(), 0, "the demo left files behind");
        Self {
            code: status.code(),
            stdout: String::from_utf8(stdout).unwrap(),
            stderr: String::from_utf8(stderr).unwrap(),
        }
    }

    #[track_caller]
    fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn result(self) -> Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }

    #[track_caller]
    fn says(&self, phrases: &[&str]) {
        let text = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        for phrase in phrases {
            assert!(text.contains(phrase), "{phrase:?} is not in:\n{}", self.stdout);
        }
    }
}

/// One field of each Machine in a result.
fn column(result: &Value, field: &str) -> Value {
    result["machines"].as_array().unwrap().iter().map(|machine| machine[field].clone()).collect()
}
