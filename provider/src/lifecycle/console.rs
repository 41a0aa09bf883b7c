//! Samples serial consoles in the background, so that no pass and no replacement waits for one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::{ExposeSecret as _, SecretString};
use tokio::task::JoinSet;

use crate::Monotonic;
use crate::boot::transcript::Transcript;
use crate::cloud::{Cloud, CloudError, ErrorKind};

const MOST_AT_ONCE: usize = 64;
/// A sample that no pass has collected by then belongs to a Machine that has gone.
const UNCOLLECTED: Duration = Duration::from_secs(15 * 60);

pub(super) type Sample = Result<Transcript, CloudError>;

/// How far the sampling of one VSI's console has come.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Sampling {
    NotStarted,
    Listening,
    Taken(Sample),
}

#[derive(Default)]
pub(super) struct Consoles {
    samples: Arc<Mutex<HashMap<String, (Monotonic, Sampling)>>>,
    /// Dropping the engine ends the listeners.
    listeners: Mutex<JoinSet<()>>,
    refusal_logged: Arc<AtomicBool>,
}

impl Consoles {
    pub(super) fn peek(&self, id: &str) -> Sampling {
        self.samples.lock().get(id).map_or(Sampling::NotStarted, |(_, sampling)| sampling.clone())
    }

    /// Starts listening, unless too many consoles are open. Then a later pass asks again.
    pub(super) fn start(
        &self,
        cloud: Arc<dyn Cloud>,
        id: String,
        user_data: SecretString,
        listen: Duration,
        now: Monotonic,
    ) {
        let mut listeners = self.listeners.lock();
        while listeners.try_join_next().is_some() {}
        if listeners.len() >= MOST_AT_ONCE {
            return;
        }
        let (samples, refusal_logged) = (self.samples.clone(), self.refusal_logged.clone());
        samples.lock().retain(|_, (started, _)| now.since(*started) < UNCOLLECTED);
        samples.lock().insert(id.clone(), (now, Sampling::Listening));
        listeners.spawn(async move {
            let printed = cloud.console(&id, listen).await;
            let sample = printed.map(|bytes| Transcript::read(&bytes).without(user_data.expose_secret()));
            if let Err(error) = &sample
                && error.kind == ErrorKind::Denied
                && !refusal_logged.swap(true, Ordering::Relaxed)
            {
                tracing::info!(%error, "the credential may not open serial consoles, so boots are judged without them");
            }
            if let Some((_, sampling)) = samples.lock().get_mut(&id) {
                *sampling = Sampling::Taken(sample);
            }
        });
    }

    pub(super) fn forget(&self, id: &str) {
        self.samples.lock().remove(id);
    }
}
