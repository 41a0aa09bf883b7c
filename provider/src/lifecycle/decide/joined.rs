//! A Machine whose guest has joined. Its VSI is read now and then, and never replaced.

use super::shared::Inputs;
use crate::cloud::Instance;
use crate::lifecycle::Next;

pub(super) fn step(input: &Inputs, vsi: &Instance) -> Next {
    input.time.wait(input.time.starting_interval(vsi).unwrap_or(input.time.joined_interval()))
}
