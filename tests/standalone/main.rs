//! The built `vsictl` against the mock cloud.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod backups;
mod boots;
mod cloud_init;
mod command_line;
#[path = "../common/mod.rs"]
mod common;
mod console;
mod crashes;
mod deleting;
mod edits;
mod fleet;
mod health;
mod inspecting;
mod inventory;
mod lost_state;
mod outdated;
mod pools;
mod recovery;
mod restores;
mod retry;
mod rollouts;
mod secrets;
mod shortages;
mod slips;
mod spot;
mod state;
mod stored;
mod support;
