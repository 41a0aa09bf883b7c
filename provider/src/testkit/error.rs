//! What can go wrong in the kit.

use std::fmt;
use std::time::Duration;

use crate::cloud::CloudError;
use crate::machine::{Machine, format_duration};

/// Why the kit could not do what it was asked. `Debug` prints the message, as that is what a failed test shows.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The mock could not start, or refused an instruction.
    #[error(transparent)]
    Mock(#[from] mock_ibmcloud::Error),
    /// The client could not be set up.
    #[error(transparent)]
    Client(#[from] CloudError),
    /// Some Machines did not come to rest in time.
    #[error(transparent)]
    Unsettled(#[from] Unsettled),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The Machines that had not come to rest when the time was up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct Unsettled {
    /// The simulated time that they were given.
    pub limit: Duration,
    /// The Machines, as they were then.
    pub machines: Vec<Machine>,
}

impl fmt::Display for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "not settled after {} of simulated time:", format_duration(self.limit))?;
        self.machines.iter().try_for_each(|machine| {
            let state = match machine.verdict() {
                _ if machine.is_deleting() => "Deleting".into(),
                Some(verdict) => verdict.to_string(),
                None => "no VSI".into(),
            };
            write!(f, "\n  {} ({state}): {}", machine.key(), machine.waiting_for().unwrap_or("It is still changing."))
        })
    }
}
