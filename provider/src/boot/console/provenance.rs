//! Whether the guest runs on this VSI's config.

use chrono::TimeDelta;

use super::Stage;
use super::signs::{Proof, Sign};
use crate::Time;

/// How far a guest's clock may be behind the cloud's.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);
/// With no creation time, Ignition this long before the boot is taken to have run on another machine.
const STALE: TimeDelta = TimeDelta::days(1);

/// What shows that the guest does not run on this VSI's config.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    NoConfig,
    PreBooted,
    OtherOs,
}

#[derive(Clone, Default)]
pub(super) struct Provenance {
    created_at: Option<Time>,
    booted_at: Option<Time>,
    ignition: Run,
    /// The kernel was heard starting, so Ignition would have been heard too.
    heard_start: bool,
    restarted: bool,
    /// Ignition ran on a boot that was not heard, and that may have been another machine's.
    ran_earlier: bool,
    /// Something ran that only a config brings.
    configured: bool,
    ignited: bool,
    /// With the line that shows it.
    against: Option<(Verdict, String)>,
}

/// How much of Ignition's run was heard.
#[derive(Clone, Copy, Default, PartialEq)]
enum Run {
    #[default]
    Unheard,
    Started,
    /// It had a config or wrote the files, so the real root starts only if it completes.
    UnderWay,
    Failed,
}

impl Provenance {
    pub(super) fn new(created_at: Option<Time>) -> Self {
        Self { created_at, ..Self::default() }
    }

    pub(super) fn ignited(&self) -> bool {
        self.ignited && self.against.is_none()
    }

    pub(super) fn against(&self) -> Option<(Verdict, &str)> {
        self.against.as_ref().map(|(verdict, line)| (*verdict, line.as_str()))
    }

    /// `halted`: the emergency shell is up, and what it prints may be a replay.
    pub(super) fn see(&mut self, sign: Sign, line: &str, halted: bool) {
        if matches!(sign, Sign::Starts(_) | Sign::Restarts | Sign::SystemHalted)
            && self.ignition == Run::UnderWay
            && !self.ignited
        {
            // Ignition begins again, and may fare differently.
            self.ignition = Run::Started;
        }
        match sign {
            // A config that fails is printed, and the scripts in it can say anything.
            Sign::RealRoot(_) | Sign::UpdateFailed(_) if halted && self.ignition == Run::Failed => {}
            Sign::Starts(_) => self.heard_start = true,
            Sign::Restarts | Sign::SystemHalted => self.restarted = true,
            Sign::Clock(time) => self.booted_at = Some(time),
            Sign::NotFirstBoot => self.ran_earlier = true,
            Sign::IgnitionFailed(_) => self.ignition = Run::Failed,
            Sign::NoConfig if !self.is(Verdict::NoConfig) => self.against = Some((Verdict::NoConfig, line.into())),
            Sign::OtherOs | Sign::CloudInitDone
                if self.ignition == Run::Unheard && !self.ran_earlier && !self.ignited =>
            {
                self.against.get_or_insert_with(|| (Verdict::OtherOs, line.into()));
            }
            Sign::Ignition(Stage::Fetch) if !halted => self.heard(Run::Started),
            Sign::Attempt | Sign::Fetched | Sign::WritesConfig | Sign::FilesPassed if !halted => {
                // A request shows a config after all, as on a second try after a restart.
                self.against.take_if(|_| sign == Sign::Attempt);
                self.heard(Run::UnderWay);
            }
            Sign::RanOn(Some(time)) if self.is_before_this_vsi(time) => {
                self.against = Some((Verdict::PreBooted, line.into()));
            }
            // The banner's next line says whether there was a config.
            Sign::RanOn(_) => {
                self.ran_earlier = false;
                self.heard(Run::Started);
            }
            Sign::ConfigApplied => self.real_root(!self.ran_earlier),
            Sign::Login { named } => {
                // A guest with no config stays `localhost`, and one heard from its start had to mention Ignition.
                let is_likely = named && !self.ran_earlier && (!self.heard_start || self.ignition != Run::Unheard);
                self.real_root(self.configured || (is_likely && self.ignition != Run::Failed));
            }
            Sign::RealRoot(Proof::None) => self.real_root(false),
            Sign::RealRoot(Proof::Completed) => self.real_root(true),
            Sign::RealRoot(Proof::Config)
            | Sign::Kubelet
            | Sign::Updating
            | Sign::UpdateFailed(_)
            | Sign::UpdateStepDone => {
                self.configured = true;
                // An image that was taken from a node has these units too. The banner's date will tell.
                self.real_root(!self.ran_earlier || self.restarted);
            }
            _ => {}
        }
    }

    fn heard(&mut self, run: Run) {
        self.against.take_if(|(verdict, _)| *verdict == Verdict::OtherOs);
        if self.ignition != Run::UnderWay {
            self.ignition = run;
        }
    }

    fn real_root(&mut self, is_proof: bool) {
        self.ignited |= is_proof || self.ignition == Run::UnderWay;
    }

    pub(super) fn is(&self, verdict: Verdict) -> bool {
        self.against().is_some_and(|(known, _)| known == verdict)
    }

    fn is_before_this_vsi(&self, ran_on: Time) -> bool {
        match (self.created_at, self.booted_at) {
            _ if self.ignition == Run::UnderWay => false,
            (Some(created_at), _) => created_at - ran_on > CLOCK_SKEW,
            // A node that is heard restarting may be of any age.
            (None, Some(booted_at)) => booted_at - ran_on > STALE && !(self.restarted && self.configured),
            (None, None) => false,
        }
    }
}
