//! An IBM Cloud VPC provider for OpenShift's Machine API.
#![warn(missing_docs)]

mod actuator;
mod clock;
pub mod cloud;
pub mod lifecycle;
pub mod machine;
pub mod text;

pub use actuator::{Actuator, Removal};
pub use clock::{Clock, ScaledClock, SystemClock, Time};
