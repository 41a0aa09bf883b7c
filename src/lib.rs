//! What the two binaries share. This is not a library for others: use `ibmcloud-provider`.

pub mod cli;

pub mod demo;
mod diagnose;
mod output;

pub mod controller;
pub mod logging;
pub mod metrics;

pub mod cluster;
pub mod manifests;
pub mod spool;
pub mod standalone;
