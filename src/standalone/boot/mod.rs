//! Boot checks: how the loop learns that a guest has booted, without a Machine API to say so.

mod check;
mod guests;
mod prober;
mod watch;

pub(crate) use check::BootCheck;
pub(crate) use guests::{Guests, NodeSource, peers};
pub(crate) use watch::{BootWatch, settings_from};
