//! The pass: observe, decide, act.

use std::sync::Arc;

use super::{Host, Options, Priority};
use crate::cloud::{Cloud, CloudError, Connector, ErrorKind};
use crate::machine::{Machine, ProviderSpec};
use crate::{Clock, Time};

/// How a pass ended. The default asks for no further pass.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// When the Machine needs its next pass, if nothing wakes it sooner.
    pub again: Option<Time>,
    /// That pass's priority.
    pub priority: Priority,
}

impl Default for Outcome {
    fn default() -> Self {
        Self { again: None, priority: Priority::Normal }
    }
}

/// What a pass would do first that cannot be taken back.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Intention {
    /// Create a VSI.
    Create,
    /// Delete this stuck VSI, to create its successor.
    Replace(String),
    /// Change the VSI's tags.
    Retag,
    /// Drain this Node.
    Drain(String),
    /// Delete this VSI, as its Machine is being deleted.
    Delete(String),
    /// Delete this Node, whose VSI is gone.
    DeleteNode(String),
    /// Remove the finalizer.
    Release,
}

/// What a pass would do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Preview {
    /// The Machine as the pass would have stored it by then.
    pub machine: Machine,
    /// What it would go on to do. `None` if it would only wait.
    pub intention: Option<Intention>,
    /// The VSI, if one was read.
    pub instance: Option<crate::cloud::Instance>,
    /// When to look again.
    pub outcome: Outcome,
}

/// Carries Machines through their lives. It holds only caches: all that it needs to resume is on the Machines.
pub struct Engine {
    connector: Arc<dyn Connector>,
    clock: Arc<dyn Clock>,
    options: Options,
}

impl Engine {
    /// An engine that reaches the cloud through `connector`.
    pub fn new(connector: Arc<dyn Connector>, clock: Arc<dyn Clock>, options: Options) -> Self {
        Self { connector, clock, options }
    }

    /// The options that it was given.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Makes one pass over `machine`, which may be a stale copy. What goes wrong is written to its status, or logged.
    pub async fn reconcile(&self, _host: &dyn Host, _machine: &Machine) -> Outcome {
        let _ = (&self.connector, &self.clock);
        Outcome::default()
    }

    /// What [`reconcile`](Self::reconcile) would do, from the same decisions, without writing a Machine or changing a VSI.
    ///
    /// With [`Options::sample_consoles`] it does sample a console, and hands the host the evidence.
    pub async fn preview(&self, _host: &dyn Host, machine: &Machine) -> Preview {
        Preview { machine: machine.clone(), intention: None, instance: None, outcome: Outcome::default() }
    }

    /// The client that a pass would use for `spec` in `namespace`.
    pub async fn cloud(
        &self,
        _host: &dyn Host,
        _namespace: &str,
        _spec: &ProviderSpec,
    ) -> Result<Arc<dyn Cloud>, CloudError> {
        Err(CloudError::new(ErrorKind::RetryLater, "not connected"))
    }
}
