//! Gives each Machine its part, and remembers all that the loop reported of it.

use std::time::Duration;

use ibmcloud_provider::Time;
use ibmcloud_provider::boot::UserData;
use ibmcloud_provider::machine::names::secret_key::USER_DATA;
use ibmcloud_provider::machine::{Machine, Phase, RecordedVsi, ReplacementMode, Verdict};
use mock_ibmcloud::MockCloud;
use secrecy::ExposeSecret as _;

use super::clock::after;
use super::incident::{Incident, Part};
use super::script::{self, Script};
use super::wording;
use crate::manifests::Manifests;
use crate::standalone::{Report, is_settled};

/// A Machine in a rehearsal.
#[derive(Debug, Clone)]
pub(super) struct Player {
    /// As it was last stored.
    pub machine: Machine,
    pub part: Part,
    pub deadline: Duration,
    /// Its manifests rule out a replacement.
    pub is_protected: bool,
    /// When that ends, if a hold is the only reason.
    pub hold_until: Option<Time>,
    /// Each different thing that its status has said.
    pub said: Vec<Saying>,
    pub removed_at: Option<Time>,
}

#[derive(Debug, Clone)]
pub(super) struct Saying {
    pub at: Time,
    pub verdict: Option<Verdict>,
    /// One word.
    pub state: String,
    pub message: String,
}

/// Something that has not been shown yet.
pub(super) enum News {
    Machine(String, Saying),
    Warning(String),
}

pub(super) struct Cast {
    incident: Incident,
    manifests: Manifests,
    cloud: MockCloud,
    /// The control plane is struck only where there is nothing else.
    has_workers: bool,
    struck: usize,
    pub players: Vec<Player>,
    pub news: Vec<News>,
}

impl Cast {
    pub(super) fn new(incident: Incident, script: &Script, cloud: MockCloud) -> Self {
        let manifests = script.manifests.clone();
        let has_workers = manifests.sets.iter().any(|set| set.spec.replicas != Some(0))
            || manifests.machines.iter().any(|machine| !machine.is_control_plane());
        Self { incident, manifests, cloud, has_workers, struck: 0, players: Vec::new(), news: Vec::new() }
    }

    pub(super) fn hear(&mut self, report: Report<'_>) {
        match report {
            Report::Stored { after, .. } => self.update(after, false),
            Report::Removed(machine) => self.update(machine, true),
            Report::Warning(text) => self.news.push(News::Warning(text.into())),
            // Each repeats a change of status.
            Report::Event(..) => {}
            // These speak of the copy of the manifests. What was found in the user's files has been shown.
            Report::Change(_) | Report::Note(_) | Report::Diagnostic(_) => {}
        }
    }

    pub(super) fn player(&self, machine: &Machine) -> Option<&Player> {
        self.players.iter().find(|player| player.is(machine))
    }

    fn update(&mut self, machine: &Machine, removed: bool) {
        // The loop reports a new Machine before its first pass, so the mock is ready before the create.
        if self.player(machine).is_none() {
            let player = self.audition(machine);
            self.players.push(player);
        }
        let at = self.cloud.now();
        let Some(player) = self.players.iter_mut().find(|player| player.is(machine)) else { return };
        player.machine.clone_from(machine);
        player.removed_at = removed.then_some(at);
        let Some((state, message)) = wording::status(machine, removed) else { return };
        let message = player.creation().unwrap_or(message);
        // A delete that fails again and again goes round the same few messages.
        if !player.said.iter().any(|old| old.state == state && old.message == message) {
            let saying = Saying { at, verdict: machine.verdict(), state, message };
            self.news.push(News::Machine(machine.name().into(), saying.clone()));
            player.said.push(saying);
        }
    }

    fn audition(&mut self, machine: &Machine) -> Player {
        let mut part = Part::Healthy;
        let is_exempt = self.has_workers && machine.is_control_plane() && machine.set_name().is_none();
        // One that makes up for a deleted Machine comes too late for a part.
        let is_late = self.players.iter().any(|player| player.machine.is_deleting());
        if !is_exempt && !is_late {
            part = self.incident.part(self.struck);
            self.struck += 1;
        }
        if let Err(error) = part.arm(&self.cloud, machine.name()) {
            self.news.push(News::Warning(error.to_string()));
        }

        let (now, (settings, readable)) = (self.cloud.now(), script::settings(&self.manifests, machine));
        let secret = machine.spec.provider().spec.user_data_secret;
        let user_data =
            secret.and_then(|name| self.manifests.secret(&machine.metadata.namespace, &name, USER_DATA).ok());
        let may_replace = match settings.replacement {
            ReplacementMode::Auto => {
                user_data.is_some_and(|data| UserData::read(data.expose_secret(), now).source.is_some())
            }
            mode => mode == ReplacementMode::Always,
        };
        let never = !may_replace || !readable || machine.is_control_plane();
        let hold_until = settings.hold_until.filter(|until| !never && *until > now);
        let (deadline, is_protected) = (settings.boot_deadline, never || hold_until.is_some());
        Player {
            machine: machine.clone(),
            part,
            deadline,
            is_protected,
            hold_until,
            said: Vec::new(),
            removed_at: None,
        }
    }
}

impl Player {
    fn is(&self, machine: &Machine) -> bool {
        self.name() == machine.name() && self.machine.metadata.namespace == machine.metadata.namespace
    }

    pub(super) fn name(&self) -> &str {
        self.machine.name()
    }

    /// What there is to tell of a VSI that is booting.
    fn creation(&self) -> Option<String> {
        let vsi = self.booting()?;
        let which = if self.first(Verdict::Replacing).is_some() { "successor" } else { "VSI" };
        Some(format!("Created {which} {}; deadline {:?}.", vsi.id, after(vsi.created_at, self.deadline)))
    }

    /// Its VSI, while the deadline is ahead and nothing has been seen of the guest.
    pub(super) fn booting(&self) -> Option<RecordedVsi> {
        let is_booting = self.machine.verdict() == Some(Verdict::Booting) && !self.machine.is_deleting();
        self.machine.record().ok()?.vsi.filter(|_| is_booting)
    }

    /// When it first had `verdict`.
    pub(super) fn first(&self, verdict: Verdict) -> Option<Time> {
        self.said.iter().find(|saying| saying.verdict == Some(verdict)).map(|saying| saying.at)
    }

    pub(super) fn has_said(&self, words: &str) -> bool {
        self.said.iter().any(|saying| saying.message.contains(words))
    }

    /// Whether it is stuck, and kept because its manifests ask for that.
    pub(super) fn is_spared(&self) -> bool {
        let kept = matches!(self.machine.verdict(), Some(Verdict::ReplacementDisabled | Verdict::ReplacementHeld));
        self.is_protected && kept
    }

    /// Whether it has come to where its part should lead.
    pub(super) fn has_arrived(&self) -> bool {
        match self.part {
            Part::DeleteRefused | Part::DeleteFails => self.removed_at.is_some(),
            Part::Healthy | Part::Misnamed => is_settled(&self.machine),
            Part::StuckTwice => self.is_spared() || self.machine.verdict() == Some(Verdict::ReplacementExhausted),
            Part::StuckOnce | Part::CutOff | Part::DeleteHangs => self.is_spared() || is_settled(&self.machine),
        }
    }

    /// Its phase; none once it is gone.
    pub(super) fn phase(&self) -> Option<Phase> {
        self.machine.status.phase.filter(|_| self.removed_at.is_none())
    }
}
