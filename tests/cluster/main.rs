//! The controller and the Kubernetes host, against a real etcd and kube-apiserver and the mock cloud.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod deploy;
mod host;
mod launch;
mod lease;
mod metrics;
mod sets;
mod support;
