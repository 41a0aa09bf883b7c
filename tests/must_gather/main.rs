//! `--must-gather`, on gathers that are written here in the layout of `oc adm must-gather`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

mod damage;
mod judging;
mod packing;
#[path = "../common/run.rs"]
mod run;
mod support;
