//! The read-only commands: `explain`, `console`, `plan`, `watch` and `orphans`. See `docs/inspecting.md`.
//!
//! They are given a clock and a source of objects, and return data for `cli` to print. Their host and their cloud client
//! refuse every write. `saved_log` reads the input of `vsictl diagnose`.

mod assessment;
mod commands;
pub(crate) mod console;
pub(crate) mod explain;
mod fallback;
mod gather;
pub(crate) mod go;
mod host;
mod inspector;
pub(crate) mod orphans;
mod other_platform;
pub(crate) mod plan;
mod pools;
mod samples;
pub(crate) mod saved_log;
mod source;
mod stored_machine;
pub(crate) mod watch;

pub(crate) use commands::Commands;
pub(crate) use samples::Samples;
pub(crate) use source::{ClusterSource, Target};
pub(crate) use stored_machine::{Manager, unreadable_message};
