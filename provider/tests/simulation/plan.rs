//! What one run is made of. A seed turns each kind of trouble on or off, so that no kind hides another.

use std::time::Duration;

use fastrand::Rng;
use ibmcloud_provider::lifecycle::Joining;

use crate::fleet::{Guest, Start};
use crate::power::FALLBACKS;
use crate::store::Kind;
use crate::wire::Crash;
use crate::world::{World, secs};

pub const JOININGS: [Joining; 5] =
    [Joining::NodeLink, Joining::NodeAppears, Joining::Probe, Joining::Unwatched, Joining::SignOfBoot];
/// After how long without output IBM closes a console, and after how long in all.
const CONSOLE_LIMITS: (Duration, Duration) = (secs(600), secs(3600));

#[derive(Debug, Clone)]
pub struct Plan {
    pub seed: u64,
    pub joining: Joining,
    pub machines: usize,
    pub deadline: Duration,
    pub slots: u32,
    pub fail_when_exhausted: bool,
    pub requests_forbidden: bool,
    pub console_forbidden: bool,
    pub console_limits: (Duration, Duration),
    /// Without them, `probe-ports` is `none`.
    pub probes: bool,
    /// No guest can ever be reached.
    pub firewalled: bool,
    /// The Secret has the wrong CA until it is mended.
    pub wrong_ca: bool,
    /// A Machine that is retried after the storm may still lose its record.
    pub mishaps_after_retry: bool,
    /// How many seconds the cloud's clock is ahead.
    pub skew: i64,
    /// Idle Machines get their passes late, as under a busy controller. It also makes a life far cheaper to run.
    pub busy: bool,
    /// How long the trouble lasts.
    pub storm: Duration,
    pub trouble: Trouble,
    pub upkeep: Upkeep,
    pub script: Option<Script>,
}

/// What a run has of shortages, restarts, spot and pools.
#[derive(Debug, Clone, Default)]
pub struct Upkeep {
    pub shortages: usize,
    pub fallbacks: bool,
    /// No VSI can be resized to it.
    pub unfit_profile: Option<&'static str>,
    /// `recovery` is `restart`.
    pub restarts: bool,
    /// It is `replace` instead, which is the same to the engine.
    pub replaces: bool,
    pub spot: bool,
    pub pools: bool,
    /// A stopped VSI still shows why its last start failed.
    pub keeps_reasons: bool,
}

impl Upkeep {
    fn choose(rng: &mut Rng) -> Self {
        let keeps_reasons = rng.bool();
        if rng.u8(..5) < 2 {
            return Self { keeps_reasons, ..Self::default() };
        }
        Self {
            shortages: if rng.bool() { rng.usize(1..=4) } else { 0 },
            fallbacks: rng.bool(),
            unfit_profile: (rng.u8(..3) == 0).then(|| FALLBACKS[rng.usize(..2)]),
            restarts: rng.u8(..5) < 2,
            replaces: false,
            spot: rng.u8(..4) == 0,
            pools: rng.bool(),
            keeps_reasons,
        }
    }

    pub fn is_used(&self) -> bool {
        self.shortages > 0 || self.restarts || self.spot || self.pools
    }
}

/// The chance of each fault where it can strike, and the longest lags.
#[derive(Debug, Clone, Default)]
pub struct Trouble {
    pub crash: f64,
    pub lost_reply: f64,
    pub late: f64,
    /// That a late cloud request is later than the five minutes that the provider allows for.
    pub too_late: f64,
    pub slow: f64,
    pub cloud_error: f64,
    pub host_error: f64,
    pub false_404: f64,
    pub falling_back: f64,
    /// That someone else acts on a Machine just as the provider makes a call for it.
    pub meddling: f64,
    /// That a stuck guest comes alive just as its replacement is stored, or its DELETE is sent.
    pub racing: f64,
    /// That what someone does to a Machine is to lose, restore or edit it.
    pub mishaps: f64,
    pub stuck: f64,
    pub odd_machine: f64,
    pub cached_reads: f64,
    /// That a read of a console ends in mid-line.
    pub splits: f64,
    pub outages: usize,
    pub cache_lag: Duration,
    pub list_lag: Duration,
}

/// A run with no chance in it.
#[derive(Debug, Clone, Default)]
pub struct Script {
    pub kind: Kind,
    /// What becomes of each VSI in turn. Any further one joins.
    pub vsis: Vec<(Start, Guest)>,
    /// How long there is no room for each of these profiles.
    pub shortages: Vec<(&'static str, Duration)>,
    /// Writes are counted from this time on.
    pub from: Duration,
    pub delete_at: Option<Duration>,
    /// The Machine is deleted while the provider is down after its first crash.
    pub delete_while_down: bool,
    /// The number of a write, and how the provider dies at it.
    pub crashes: Vec<(usize, Crash)>,
    /// How late the write of a [`Crash::During`] lands, if not by 40 seconds.
    pub late: Option<Duration>,
    /// Acts at the provider's calls, given the Machine and the call's name.
    pub cue: Option<fn(&mut World, usize, &str)>,
}

impl Plan {
    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut sometimes = |most: f64| if rng.u8(..3) > 0 { most * rng.f64() } else { 0.0 };
        let trouble = Trouble {
            crash: sometimes(0.08),
            lost_reply: sometimes(0.25),
            late: sometimes(0.25),
            too_late: sometimes(0.3),
            slow: sometimes(0.6),
            cloud_error: sometimes(0.15),
            host_error: sometimes(0.08),
            false_404: sometimes(0.1),
            falling_back: sometimes(0.6),
            meddling: 0.002 + sometimes(0.03),
            racing: sometimes(0.8),
            stuck: 0.3 + sometimes(0.7),
            odd_machine: sometimes(0.7),
            cached_reads: sometimes(1.0),
            splits: sometimes(0.8),
            outages: sometimes(8.0) as usize,
            cache_lag: secs(sometimes(30.0) as u64),
            list_lag: secs(sometimes(60.0) as u64),
            mishaps: (sometimes(1.2) - 0.3).max(0.0),
        };
        let deadline = secs(if rng.u8(..20) == 0 { 900 } else { rng.u64(60..=150) });
        Self {
            seed,
            joining: JOININGS[[0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 4, 4, 4][rng.usize(..13)]],
            machines: rng.usize(1..=7),
            deadline,
            slots: rng.u32(1..=3),
            fail_when_exhausted: rng.u8(..4) == 0,
            requests_forbidden: rng.u8(..4) == 0,
            console_forbidden: rng.u8(..5) < 2,
            // Few runs last long enough for the real ones.
            console_limits: if rng.bool() { CONSOLE_LIMITS } else { (secs(40), secs(100)) },
            probes: rng.u8(..5) > 0,
            firewalled: rng.u8(..5) == 0,
            wrong_ca: rng.u8(..4) == 0,
            mishaps_after_retry: rng.bool(),
            skew: if rng.u8(..3) == 0 { rng.i64(-400..=400) } else { 0 },
            busy: rng.u8(..40) != 0,
            storm: deadline + secs(rng.u64(..500)),
            trouble,
            upkeep: Upkeep { replaces: seed % 2 == 1, ..Upkeep::choose(rng) },
            script: None,
        }
    }

    /// One Machine, and no trouble but the script's.
    pub fn scripted(script: Script) -> Self {
        Self {
            seed: 0,
            joining: Joining::NodeLink,
            machines: 1,
            deadline: secs(60),
            slots: 3,
            fail_when_exhausted: false,
            requests_forbidden: false,
            console_forbidden: true,
            console_limits: CONSOLE_LIMITS,
            probes: false,
            firewalled: false,
            wrong_ca: false,
            mishaps_after_retry: false,
            skew: 0,
            busy: true,
            storm: Duration::ZERO,
            trouble: Trouble::default(),
            upkeep: Upkeep { shortages: script.shortages.len(), ..Upkeep::default() },
            script: Some(script),
        }
    }
}
