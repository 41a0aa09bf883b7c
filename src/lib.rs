//! What the two binaries and their tests share. This is not a library for others: use `ibmcloud-provider`.

pub mod cli;
pub mod cluster;
pub mod controller;
pub mod demo;
mod diagnose;
mod health;
mod inventory;
mod logging;
pub mod manifests;
mod metrics;
mod output;
mod program;
mod retry;
mod selector;
pub mod spool;
pub mod standalone;
