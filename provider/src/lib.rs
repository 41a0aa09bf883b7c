//! An IBM Cloud VPC provider for OpenShift's Machine API.
#![warn(missing_docs)]

mod clock;
pub mod cloud;
pub mod lifecycle;
pub mod machine;
pub mod text;

pub use clock::{Clock, ScaledClock, SystemClock, Time};
