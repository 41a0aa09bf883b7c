//! The manifest reader, `vsictl validate` and `vsictl mock-cloud`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod forms;
mod mock_cloud;
mod online;
mod refusals;
mod secrets;
mod sources;
mod support;
mod user_data;
