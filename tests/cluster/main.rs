//! The controller and the Kubernetes host, against a real etcd and kube-apiserver and the mock cloud.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod cohorts;
#[path = "../common/mod.rs"]
mod common;
mod crashes;
mod deploy;
mod drain;
mod health;
mod host;
mod inspecting;
mod launch;
mod lease;
mod life;
mod metrics;
mod nodes;
mod plugin;
mod proxy;
mod replacing;
mod restoring;
mod retry;
mod secrets;
mod sets;
mod signs;
mod standalone;
mod stored;
mod support;
mod takeover;
