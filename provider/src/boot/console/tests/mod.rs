//! The reader as a whole.

mod faults;
mod ignited;
mod samples;
mod stream;

use std::sync::Arc;

use super::{Cause, ConsoleLog, Diagnosis, Stage};

const FILES_PASSED: &str = "[    9.000000] ignition[9]: files: files passed\n";
const SWITCH_ROOT: &str = "[   10.000000] systemd[1]: Switching root.\n";
const WELCOME: &str = "Welcome to Fedora CoreOS 40!\n";
const ATTEMPT: &str = "[    5.000000] ignition[7]: GET https://mcs.invalid:22623/config/w: attempt #3\n";

/// The console of a VSI that was created as 2030 began.
fn console() -> ConsoleLog {
    ConsoleLog::new("2030-01-01T00:00:00Z".parse().ok(), Arc::new("".into()))
}

fn read(text: &str) -> Diagnosis {
    let mut log = console();
    log.push(text.as_bytes());
    log.diagnosis()
}

/// The stage, the cause, and whether a new VSI helps.
fn verdict(text: &str) -> (Stage, Cause, bool) {
    let diagnosis = read(text);
    (diagnosis.stage, diagnosis.cause, diagnosis.new_vsi_helps)
}

/// The diagnosis after each byte.
fn each_prefix(mut log: ConsoleLog, bytes: &[u8]) -> Vec<Diagnosis> {
    let next = |byte: &u8| {
        log.push(&[*byte]);
        log.diagnosis()
    };
    bytes.iter().map(next).collect()
}

fn get_error(reason: &str) -> String {
    format!("{ATTEMPT}[    5.100000] ignition[7]: GET error: Get \"https://mcs.invalid:22623/config/w\": {reason}\n")
}
