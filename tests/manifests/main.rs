//! The manifest reader, `vsictl validate`, `vsictl diagnose` and `vsictl mock-cloud`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod diagnose;
mod forms;
mod mock_cloud;
mod online;
mod refusals;
#[path = "../common/run.rs"]
mod run;
mod secrets;
mod sources;
mod support;
mod user_data;
