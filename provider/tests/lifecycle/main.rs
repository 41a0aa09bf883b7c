//! Stories of the real pass and the real client against the mock cloud, on a clock that the test moves.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod actuator;
mod boot_watch;
mod clock_steps;
mod cohorts;
mod console;
mod deleting;
mod health;
mod host;
mod lasting_causes;
mod memory_host;
mod messages;
mod namesakes;
mod nodes;
mod offline;
mod ownership;
mod pace;
mod pools;
mod probe;
mod provisioning;
mod queue;
mod reach;
mod replacing;
mod restoring;
mod retry;
mod scale;
mod shortages;
mod signs;
mod state;
mod stored_formats;
mod takeover;
mod testkit;
mod updating;
mod world;
