//! Leader election by client-go's rules, on the Go provider's Lease, so that the two binaries exclude each other.
//!
//! Every interval is measured on this process's monotonic clock. The times in the Lease are written for people, and
//! never read: another node's wall clock may be anywhere.

use std::hash::{BuildHasher as _, RandomState};
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

pub(crate) const NAME: &str = "machine-api-provider-ibmcloud-leader";
/// Well within the 30 seconds that a pod has to stop.
const RELEASE_LIMIT: Duration = Duration::from_secs(5);
/// Limits one attempt, so that a connection that hangs does not use up the whole renew deadline.
const ATTEMPT_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Copy)]
pub(super) struct Timing {
    pub duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Timing {
    pub(super) fn problem(&self) -> Option<&'static str> {
        if !(Duration::from_secs(1)..=Duration::from_hours(24)).contains(&self.duration) {
            Some("--leader-elect-lease-duration must be from 1s to 24h")
        } else if self.renew_deadline >= self.duration {
            Some("--leader-elect-renew-deadline must be shorter than --leader-elect-lease-duration")
        } else if self.retry_period * 6 / 5 >= self.renew_deadline {
            Some("--leader-elect-renew-deadline must be more than 1.2 times --leader-elect-retry-period")
        } else {
            None
        }
    }
}

/// How an attempt to write our name into the Lease ended.
enum Attempt {
    Ours,
    Held { by: String, until: Instant },
}

/// One candidate for the lease.
pub(super) struct Elector {
    leases: Api<Lease>,
    identity: String,
    timing: Timing,
    /// Another holder's record, and when we first saw it so.
    observed: Option<(LeaseSpec, Instant)>,
}

impl Elector {
    /// `client` must not retry by itself.
    pub(super) fn new(client: Client, namespace: &str, timing: Timing) -> Self {
        Self { leases: Api::namespaced(client, namespace), identity: identity(), timing, observed: None }
    }

    /// Waits until the lease is ours, and returns a moment from before it was.
    pub(super) async fn acquire(&mut self) -> Instant {
        let mut announced = String::new();
        loop {
            let began = Instant::now();
            let mut next = began + self.timing.retry_period;
            match self.attempt().await {
                Ok(Attempt::Ours) => {
                    info!(identity = self.identity, "acquired the lease");
                    return began;
                }
                Ok(Attempt::Held { by, until }) => {
                    if by != announced {
                        info!(holder = by, "waiting for the lease");
                        announced = by;
                    }
                    next = next.min(until);
                }
                Err(error) => warn!("cannot acquire the lease {NAME}: {error:#}"),
            }
            sleep_until(next).await;
        }
    }

    /// Renews the lease for as long as that works, and then says why it is lost.
    pub(super) async fn hold(&mut self, mut renewed: Instant) -> anyhow::Error {
        let mut next = renewed + self.timing.retry_period;
        loop {
            // Counted from before the last good request was sent. Nobody saw that write sooner, so this is earlier
            // than any rival's idea of the expiry.
            let deadline = renewed + self.timing.renew_deadline;
            sleep_until(next.min(deadline)).await;
            let began = Instant::now();
            let attempt = if began < deadline { timeout_at(deadline, self.attempt()).await.ok() } else { None };
            match attempt {
                Some(Ok(Attempt::Ours)) => (renewed, next) = (began, began + self.timing.retry_period),
                Some(Ok(Attempt::Held { by, .. })) => return anyhow!("lost the lease {NAME} to {by:?}"),
                Some(Err(error)) => {
                    warn!("cannot renew the lease {NAME}: {error:#}");
                    next = began + self.timing.retry_period / 4;
                }
                None => return anyhow!("lost the lease {NAME}: not renewed within {:?}", self.timing.renew_deadline),
            }
        }
    }

    /// Frees the lease if it is ours, so that a successor need not wait for it to expire.
    pub(super) async fn release(&self) {
        let until_settled = async {
            loop {
                match self.try_release().await {
                    // A renewal that we abandoned can still land.
                    Err(kube::Error::Api(status)) if status.code == 409 => sleep(Duration::from_millis(50)).await,
                    result => return result.map_err(anyhow::Error::from),
                }
            }
        };
        if let Err(error) = timeout(RELEASE_LIMIT, until_settled).await.context("no answer").flatten() {
            warn!("cannot release the lease {NAME}, which is left to expire: {error:#}");
        }
    }

    async fn try_release(&self) -> kube::Result<()> {
        let Some(mut lease) = self.leases.get_opt(NAME).await? else { return Ok(()) };
        let Some(spec) = lease.spec.as_mut().filter(|spec| holder(spec) == self.identity) else { return Ok(()) };
        spec.holder_identity = Some(String::new());
        spec.lease_duration_seconds = Some(1);
        self.leases.replace(NAME, &PostParams::default(), &lease).await?;
        info!("released the lease");
        Ok(())
    }

    async fn attempt(&mut self) -> anyhow::Result<Attempt> {
        timeout(ATTEMPT_LIMIT, self.read_and_claim()).await.context("no answer")?.map_err(Into::into)
    }

    async fn read_and_claim(&mut self) -> kube::Result<Attempt> {
        let Some(mut lease) = self.leases.get_opt(NAME).await? else {
            let mut lease = Lease { spec: Some(self.claim(None)), ..Lease::default() };
            lease.metadata.name = Some(NAME.into());
            return self.leases.create(&PostParams::default(), &lease).await.map(|_| Attempt::Ours);
        };
        let spec = lease.spec.take().unwrap_or_default();
        if let Some(until) = self.held_until(&spec, Instant::now()) {
            return Ok(Attempt::Held { by: holder(&spec).into(), until });
        }
        lease.spec = Some(self.claim(Some(spec)));
        // It carries the resourceVersion that we read, so of two candidates one is refused.
        self.leases.replace(NAME, &PostParams::default(), &lease).await.map(|_| Attempt::Ours)
    }

    /// When another's hold on the lease ends. `None` if it has, or there is none.
    fn held_until(&mut self, spec: &LeaseSpec, now: Instant) -> Option<Instant> {
        if holder(spec).is_empty() || holder(spec) == self.identity {
            return None;
        }
        self.observed.take_if(|(seen, _)| seen != spec);
        let (_, since) = self.observed.get_or_insert_with(|| (spec.clone(), now));
        // The holder's own duration says when it will have stopped. Ours does not.
        let theirs = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        Some(*since + theirs.map_or(self.timing.duration, Duration::from_secs)).filter(|until| *until > now)
    }

    fn claim(&self, old: Option<LeaseSpec>) -> LeaseSpec {
        let now = MicroTime(Timestamp::now());
        let transitions = old.as_ref().map_or(0, |old| old.lease_transitions.unwrap_or(0).saturating_add(1));
        let mut spec = old.unwrap_or_default();
        if holder(&spec) != self.identity {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(transitions);
        }
        // Rounded up, or a rival could take over before our renew deadline.
        spec.lease_duration_seconds = Some(self.timing.duration.as_secs_f64().ceil() as i32);
        spec.renew_time = Some(now);
        spec
    }
}

fn holder(spec: &LeaseSpec) -> &str {
    spec.holder_identity.as_deref().unwrap_or_default()
}

/// The pod's name, for people, and a part that no other process has, a restarted container included.
fn identity() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME"));
    // Unlike fastrand, RandomState is seeded by the operating system.
    format!("{}_{:016x}", host.as_deref().unwrap_or("unknown").trim(), RandomState::new().hash_one(0))
}
