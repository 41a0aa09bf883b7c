//! Printing for `vsictl`: results go to stdout, and everything else to stderr.

mod escape;
mod print;
pub(crate) mod spooled;

pub(crate) use print::*;
