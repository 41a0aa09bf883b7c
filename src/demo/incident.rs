//! The incidents: what each is about, which Machines it affects, and what happens when.

use std::time::Duration;

use clap::ValueEnum;
use ibmcloud_provider::boot::Cause;
use mock_ibmcloud::{Fault, Guest, GuestRule, MockCloud, Route, Scene};
use serde::Serialize;

/// The domain that a misnamed guest gets from DHCP.
pub(super) const DOMAIN: &str = "dhcp.example.com";
/// The image that does not boot.
pub(super) const BAD_IMAGE: &str = "vsictl-demo-new-image";
/// The mock's messages for a delete that it refuses, and for one that it accepts and gives up on.
pub(super) const REFUSAL: &str = "A snapshot of the boot volume is in progress";
pub(super) const FAILURE: &str = "The hypervisor did not release the instance";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Incident {
    /// Two of three VSIs run and never boot; each is replaced once
    StuckOnce,
    /// A replacement is stuck too; there is no third VSI
    StuckTwice,
    /// A guest boots under another host name; its VSI is kept
    NameMismatch,
    /// None of 20 guests can reach Ignition; 3 are tried and 17 held
    IgnitionOutage,
    /// The user data and the image come late; the status names them
    DayTwoInputs,
    /// Deletes are refused, fail and hang; nothing is let go
    StuckDeleting,
    /// The user data has a wrong CA; the replacements wait until it is mended
    WrongCa,
    /// A rollout to an image that does not boot stops after one Machine
    BadImage,
}

/// How the mock treats one Machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Behaviour {
    Healthy,
    StuckOnce,
    StuckTwice,
    Misnamed,
    /// Stuck until the Ignition server returns, and perhaps beyond.
    CutOff,
    /// Stuck once, and that VSI stays `deleting`.
    DeleteHangs,
    DeleteRefused,
    DeleteFails,
    /// Every VSI that is created before the user data is mended is stuck.
    WrongCa,
    /// Its image does not boot.
    BadImage,
}

/// A scheduled change to the cloud or the manifests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Event {
    SetNodeDomain,
    RestoreIgnition,
    AddUserData,
    MendUserData,
    FinishImage,
    DeleteMachines,
    RepairCloud,
    EditImage,
    StartRollout,
    AwaitHalt,
    RestoreImage,
}

impl Incident {
    pub(super) fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::StuckOnce => {
                "A virtual server instance (VSI) whose network comes up too late never fetches its Ignition config. \
                 The cloud calls it running, and it never joins. Here that happens to the first two VSIs."
            }
            Self::StuckTwice => {
                "Two virtual server instances (VSIs) run and never fetch their Ignition config, and one's replacement \
                 is stuck in the same way. Replacing it again and again would only hide the cause."
            }
            Self::NameMismatch => {
                "A guest boots and takes a longer host name from DHCP, so its request for a certificate is never \
                 approved and no Node appears. It looks stuck, but a new VSI would do just the same."
            }
            Self::IgnitionOutage => {
                "The Ignition server does not answer, so every new guest times out. That could be one VSI's own fault, \
                 but replacing them all would waste every second chance. \
                 When the server returns, some guests boot by themselves and some never do."
            }
            Self::DayTwoInputs => {
                "Workers are added long after installation. Their user-data Secret is missing and their image is \
                 still pending. Both turn up later, and then the first VSI is stuck as well."
            }
            Self::StuckDeleting => {
                "The cloud refuses one delete, and accepts another only to let the VSI fall back to failed. A third \
                 VSI is stuck before Ignition, and stays deleting when it is to be replaced."
            }
            Self::WrongCa => {
                "The user data trusts another cluster's certificate authority (CA), so no guest can fetch its Ignition \
                 config. A new VSI would get the same user data, and be stuck in the same way."
            }
            Self::BadImage => {
                "A healthy MachineSet is rolled to a new image, whose kernel cannot find its root disk. The cloud calls \
                 such a virtual server instance (VSI) running, so a rollout that went by that would replace every \
                 good VSI with a dead one."
            }
        }
    }

    pub(super) fn right_outcome(self) -> &'static str {
        match self {
            Self::StuckOnce => "Each stuck VSI is replaced once, at its deadline, and its Machine joins",
            Self::StuckTwice => "There is no third VSI, and the Machine says that a person must act",
            Self::NameMismatch => "The VSI is kept, both names are shown, and it joins once node-domain is set",
            Self::IgnitionOutage => "A few are tried and the rest held; those that boot are kept, the others replaced",
            Self::DayTwoInputs => "The status names what is missing, and creation follows within 30s of its arrival",
            Self::StuckDeleting => "The cloud's reason is shown, and each Machine holds on until its VSI is gone",
            Self::WrongCa => "The cause is named, and each VSI is held until the Secret is mended and then replaced",
            Self::BadImage => "The rollout halts at its first new Machine, and undoing the edit removes only that one",
        }
    }

    /// The size of the built-in fleet.
    pub(super) fn workers(self) -> u32 {
        if self == Self::IgnitionOutage { 20 } else { 3 }
    }

    /// The behaviour of the Machine that is added after `earlier` others.
    pub(super) fn behaviour(self, earlier: usize) -> Behaviour {
        match (self, earlier) {
            (Self::StuckOnce, 0 | 1) | (Self::StuckTwice, 1) | (Self::DayTwoInputs, 0) => Behaviour::StuckOnce,
            (Self::StuckTwice, 0) => Behaviour::StuckTwice,
            (Self::NameMismatch, 0) => Behaviour::Misnamed,
            (Self::IgnitionOutage, _) => Behaviour::CutOff,
            (Self::StuckDeleting, 0) => Behaviour::DeleteRefused,
            (Self::StuckDeleting, 1) => Behaviour::DeleteFails,
            (Self::StuckDeleting, 2) => Behaviour::DeleteHangs,
            (Self::WrongCa, _) => Behaviour::WrongCa,
            _ => Behaviour::Healthy,
        }
    }

    /// The events in order, each with its time since the start or its cue, for a fleet with these boot deadlines.
    pub(super) fn schedule(self, shortest: Duration, longest: Duration) -> Vec<(Duration, Event)> {
        let overdue = |deadline: Duration| deadline + deadline / 3;
        let minutes = Duration::from_mins;
        match self {
            Self::StuckOnce | Self::StuckTwice => Vec::new(),
            Self::NameMismatch => vec![(overdue(longest), Event::SetNodeDomain)],
            Self::IgnitionOutage => vec![(overdue(shortest), Event::RestoreIgnition)],
            Self::WrongCa => vec![(overdue(longest), Event::MendUserData)],
            Self::DayTwoInputs => vec![(minutes(3), Event::AddUserData), (minutes(6), Event::FinishImage)],
            Self::StuckDeleting => {
                vec![(shortest / 3, Event::DeleteMachines), (longest + longest / 15 + minutes(12), Event::RepairCloud)]
            }
            Self::BadImage => vec![
                (minutes(1), Event::EditImage),
                (minutes(1), Event::StartRollout),
                (Duration::ZERO, Event::AwaitHalt),
                (minutes(3), Event::RestoreImage),
            ],
        }
    }
}

impl Behaviour {
    /// Sets the mock up for the Machine called `name`, which has no VSI yet.
    pub(super) fn inject(self, cloud: &MockCloud, name: &str) -> mock_ibmcloud::Result<()> {
        if let Some((scene, _)) = self.boot_failure() {
            let stuck = GuestRule::new(Guest::Plays(scene)).named(name);
            cloud.add_guest_rule(match self {
                Self::StuckOnce | Self::DeleteHangs => stuck.first_of_each_name(),
                Self::BadImage => GuestRule::new(Guest::Plays(scene)).of_image(BAD_IMAGE),
                _ => stuck,
            });
        }
        let fault = match self {
            Self::DeleteHangs => Fault::stay_deleting(),
            Self::DeleteRefused => Fault::error(Route::DeleteInstance, 409, "instance_delete_conflict", REFUSAL),
            Self::DeleteFails => Fault::delete_fails("internal_error", FAILURE),
            _ => return Ok(()),
        };
        cloud.inject(fault.named(name)).map(drop)
    }

    /// What its first guest plays, and the cause that should be named for that.
    pub(super) fn boot_failure(self) -> Option<(Scene, Cause)> {
        match self {
            Self::StuckOnce | Self::StuckTwice | Self::DeleteHangs => Some((Scene::NoNetwork, Cause::NoNetwork)),
            // A refusal would be a lasting cause, for which no trial is made.
            Self::CutOff => Some((Scene::Timeout, Cause::Timeout)),
            Self::WrongCa => Some((Scene::TlsUnknownAuthority, Cause::TlsUnknownAuthority)),
            Self::BadImage => Some((Scene::KernelPanic, Cause::KernelPanic)),
            Self::Healthy | Self::Misnamed | Self::DeleteRefused | Self::DeleteFails => None,
        }
    }

    /// The event by which the administrator has the Machine deleted.
    pub(super) fn deleted_by(self) -> Option<Event> {
        match self {
            Self::DeleteRefused | Self::DeleteFails => Some(Event::DeleteMachines),
            Self::BadImage => Some(Event::RestoreImage),
            _ => None,
        }
    }
}
