//! The wording of every reason.

use super::reason::{
    Cohort, DeletionWait, Disabled, Doubt, Drift, Join, KeepReason, NoEvidence, Reason, SettingsProblem,
};
use super::sight::{WAYS_OUT, probed};
use super::upkeep;
use crate::clock::stamp;
use crate::cloud::{CloudError, ErrorKind, Instance};
use crate::lifecycle::host::HostError;
use crate::machine::names::{annotation, label};
use crate::machine::{BootSign, Finding, Hook, Invalid, Note, Problem, ProviderId, SignSource};
use crate::text::printable;

const MESSAGE_CHARS: usize = 2500;

/// A pass says what it does. A preview has done nothing, and says what would be done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mood {
    Does,
    Would,
}

/// One printable line.
pub(super) fn message(reason: &Reason, mood: Mood) -> String {
    use Reason::*;
    let (be, kept, replaced) = match mood {
        Mood::Does => ("is", "is kept", "is being replaced"),
        Mood::Would => ("would be", "would be kept", "is due to be replaced"),
    };
    let text = match reason {
        // These are the Go provider's words.
        Authority(api) => format!("The AuthoritativeAPI status is set to '{api}'"),
        PreDrainHooks(hooks) => blocked_by("Drain", hooks),
        PreTerminateHooks(hooks) => blocked_by("Terminate", hooks),
        Exists => String::new(),
        NotCreated => "Instance has not been created".into(),
        Missing => "Instance not found on provider".into(),
        Unchecked(cause) => format!("Failed to check if machine exists: {}", doubt(cause)),
        Created => "Machine successfully created".into(),
        Drained => "Drain finished successfully".into(),
        DrainSkipped(None) => "Node drain skipped".into(),
        DrainFailed(cause) => format!("could not drain machine: {cause}"),
        FailedMissing => "can't find created instance".into(),

        Invalid(part) => format!("machine validation failed: {} is missing", missing_part(*part)),
        InvalidSpec(problems) => {
            format!("The VSI {kept} as it is, but the providerSpec is invalid: {}.", Problem::join(problems))
        }
        Drifted(fields) => format!(
            "{}. That cannot change on a live VSI, which {kept} as it is. Undo the edit, or create a new Machine.",
            fields.iter().map(drift).collect::<Vec<_>>().join("; ")
        ),
        InvalidSettings(cause) => format!("{}. Replacement is suspended until that is put right.", settings(cause)),
        InvalidTag(problem) => format!("{problem}. The other tags are applied."),
        TaggingFailed(error) => format!("The VSI's tags are not as the spec has them: {}", with_advice(error)),
        ChangingPool(change) => upkeep::pool_change(change),
        PoolsMisspelt(keys) => {
            format!("{} The VSI's pool members stay as they are until that is put right.", sentence(keys))
        }

        InTransit { vsi, state, .. } => format!("VSI {vsi} is {state}."),
        NotRunning { vsi, state, remedy, .. } => {
            format!("VSI {vsi} is {state}. {}", remedy.as_ref().map(|it| upkeep::remedy(it, mood)).unwrap_or_default())
        }
        NodeMissing(node) => format!(
            "Node {node} has gone. A kubelet registers it again when it restarts; if the guest is lost, delete the Machine."
        ),
        NoRoom { vsi, state, zone, placement, profiles, remedy } => format!(
            "{} VSI {vsi} is {state}. {}",
            upkeep::no_room(zone, placement.as_deref(), profiles),
            upkeep::remedy(remedy, mood)
        ),
        FailedPreempted { vsi, state } => {
            format!("IBM Cloud has pre-empted spot VSI {vsi}, which is {state}. Deleting the Machine deletes it.")
        }

        CreateFailed(error) | FailedSpec(error) if error.kind == ErrorKind::FixSpec => {
            format!("{error}. No VSI can be created from this spec: correct it, and create the Machine anew.")
        }
        CreateFailed(error) | FailedSpec(error) => with_advice(error),
        NameInUse { vsi } => {
            format!("VSI {vsi} has this name and is being deleted. A new one is created once it is gone.")
        }
        VpcChanged { until } => format!(
            "The spec names another VPC than a request whose outcome is unknown. \
             The VSI is created at {}, unless one turns up in the earlier VPC.",
            stamp(*until)
        ),

        Joined(how) => joined(how),
        Booting { vsi, deadline, state, notes: seen } => {
            format!("Waiting until {} for VSI {vsi} to boot. {} {}", stamp(*deadline), it_is(state), notes(seen, mood))
        }
        Booted { sign, expected, notes: seen, .. } => {
            format!("{} {}", booted(sign, expected.as_deref(), kept), notes(seen, mood))
        }
        Kept { finding, why } => {
            format!(
                "{} {}",
                finding.as_ref().map(|finding| overdue(finding, mood)).unwrap_or_default(),
                keep(why, kept, mood)
            )
        }
        Replacing { finding: Some(finding), .. } if mood == Mood::Would => overdue(finding, mood),
        Replacing { finding: Some(finding), .. } => {
            format!("{} It {replaced}, which happens only once.", overdue(finding, mood))
        }
        Replacing { vsi, finding: None } => format!("VSI {vsi} {replaced}, which happens only once."),
        ReplacingUnread { vsi, error } => format!("VSI {vsi} {replaced}, and cannot be read: {}", with_advice(error)),
        ReplacingUnjudged { vsi, cause } => format!("VSI {vsi} {kept} until it can be judged: {}.", no_evidence(cause)),
        Cancelling { vsi, at, why } => format!(
            "The replacement of VSI {vsi} {be} called off at {}, unless a delete that was already sent takes effect: {}",
            stamp(*at),
            why.as_ref().map_or("it has shown a sign of boot".into(), |why| keep(why, kept, mood))
        ),
        Cancelled { vsi, why } => format!("The replacement of VSI {vsi} {be} called off. {}", keep(why, kept, mood)),
        FailedToJoin(finding) => format!("Neither the first VSI nor its successor joined. {}", overdue(finding, mood)),

        NoHistory => "The Machine came without a status or a record, so a VSI that it already has is adopted.".into(),
        Adopted => "The VSI was adopted, so it is never replaced.".into(),
        HasBooted => "The VSI has shown a sign of boot, so it is never replaced.".into(),
        ReplacementRequested(vsi) => format!("VSI {vsi} is to be deleted and replaced"),
        ReplacementInProgress(vsi) => format!("VSI {vsi} is being deleted, and its successor follows"),
        ReplacementCompleted(vsi) => format!("The successor is VSI {vsi}; NodeJoined says whether it has joined"),

        DrainSkipped(Some(node)) => {
            format!("Node drain skipped: Node {} belongs to {}", node.name, owner(node.provider_id.as_deref()))
        }
        Evicting(pods) => pods.clone(),
        Detaching { node, until } => {
            format!("{}. The VSI is deleted once they are detached, or else at {}.", volumes(node), stamp(*until))
        }
        Deleting { wait, overdue: false } => deletion(wait, kept),
        Deleting { wait, overdue: true } => format!(
            "{} The deletion is overdue. If the cause is on IBM's side, ask IBM's support.",
            deletion(wait, kept)
        ),
    };
    printable(&text, MESSAGE_CHARS)
}

/// `message` without IBM's trace ids. Each failed call has its own, and the same failure again is no news.
pub fn without_traces(message: &str) -> String {
    let mut parts = message.split(" [trace ");
    parts.next().into_iter().chain(parts.map(|part| part.split_once(']').map_or("", |(_, rest)| rest))).collect()
}

/// The error with what a person can do about it.
pub(super) fn with_advice(error: &CloudError) -> String {
    let advice = match error.kind {
        ErrorKind::FixSpec => "Correct the spec",
        ErrorKind::Denied => "Check the API key and its roles; this is tried again until it works",
        ErrorKind::Missing => "Supply it or correct the spec; this is tried again until it is there",
        ErrorKind::NameTaken => "Names are unique in the whole region, so look for a VSI of this name in another VPC",
        ErrorKind::NeedsPerson => "This is tried again, but may need a person to put it right",
        ErrorKind::RetryLater | ErrorKind::OutcomeUnknown | ErrorKind::Conflict => "This is tried again",
    };
    format!("{error}. {advice}.")
}

fn sentence(problems: &[Problem]) -> String {
    let text = Problem::join(problems);
    if text.ends_with('?') { text } else { text + "." }
}

fn blocked_by(operation: &str, hooks: &[Hook]) -> String {
    let listed: Vec<_> = hooks.iter().map(|hook| format!("{{Name:{} Owner:{}}}", hook.name, hook.owner)).collect();
    let message = format!("{operation} operation currently blocked by: [{}]", listed.join(" "));
    if hooks.is_empty() { String::new() } else { message }
}

fn missing_part(part: Invalid) -> String {
    match part {
        Invalid::NoClusterLabel => format!("the label {}", label::CLUSTER),
        Invalid::NoProviderSpec => "spec.providerSpec.value".into(),
    }
}

fn drift(Drift { field, in_spec, on_vsi }: &Drift) -> String {
    let show = |value: &Option<String>| value.as_ref().map_or("unset".into(), |value| format!("{value:?}"));
    format!("{field} is {} in the spec and {} on the VSI", show(in_spec), show(on_vsi))
}

fn settings(problem: &SettingsProblem) -> String {
    match problem {
        SettingsProblem::SetUnreadable(error) => format!("the MachineSet's annotations cannot be read: {error}"),
        SettingsProblem::Annotations(problems) => Problem::join(problems),
    }
}

fn doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::DamagedRecord(error) => format!(
            "{error}. Nothing is done for this Machine until the release that wrote it is back, \
             or the annotation is repaired or removed."
        ),
        Doubt::Cloud(error) => with_advice(error),
        Doubt::CreateUnanswered => {
            "nothing has come of the last request to create the VSI. It is sent again shortly.".into()
        }
        Doubt::NotFound { vsi, until } => {
            format!("IBM Cloud does not find VSI {vsi}. It counts as gone if that is still so at {}.", stamp(*until))
        }
        Doubt::VpcUnreadable { vsi, error } => format!(
            "IBM Cloud does not find VSI {vsi}, and its VPC cannot be read either, so the API key may be unable to see it: \
             {error}. If the VPC has been deleted, delete the Machine and remove its finalizer."
        ),
    }
}

fn it_is(state: &Option<String>) -> String {
    state.as_ref().map(|state| format!("It is {state}.")).unwrap_or_default()
}

/// Whose a Node is that is not ours.
fn owner(provider_id: Option<&str>) -> String {
    match ProviderId::instance_in(provider_id) {
        Some(id) => format!("VSI {id}"),
        None if provider_id.is_none_or(str::is_empty) => "an earlier machine".into(),
        None => "a machine of another platform".into(),
    }
}

fn joined(how: &Join) -> String {
    match how {
        Join::Ran => "The VSI has run. Boots are not watched.".into(),
        Join::Booted(Some(SignSource::Probe)) => "The guest has booted: it answered the probe.".into(),
        Join::Booted(Some(SignSource::Console)) => "The guest has booted, as its console shows.".into(),
        Join::Booted(_) => "The guest has booted.".into(),
        Join::BootCheck => "The boot check has passed.".into(),
        Join::Recorded => "A node has joined.".into(),
        Join::Node(name) => format!("Node {name} has joined."),
        Join::Link(name) => format!("The Machine refers to Node {name}."),
        Join::StaleLink { node, vsi } => format!(
            "The Machine refers to Node {}, but that Node belongs to {} and not to {vsi}. \
             If that VSI is gone, delete the Node and this Machine.",
            node.name,
            owner(node.provider_id.as_deref())
        ),
    }
}

fn booted(sign: &BootSign, expected: Option<&str>, kept: &str) -> String {
    let (node, at) = (&sign.node, stamp(sign.at));
    let unjoined = format!(
        "and no node has joined. The VSI {kept}, as a new one would do the same. \
         If this lasts, look at the kubelet's log on the guest, and at its way to the API server."
    );
    match (&sign.source, expected) {
        (SignSource::Node, _) => format!(
            "Node {node} registered at {at}, and the Machine does not refer to it yet. The VSI {kept}. \
             If this lasts, compare the Node's providerID and address with the Machine's."
        ),
        (SignSource::Csr, None) => format!(
            "The kubelet asked for a certificate as {node} at {at}, so Ignition ran. The VSI {kept}. \
             If this lasts, look for the request with `oc get csr`, and in the machine approver's log."
        ),
        (SignSource::Csr, Some(machine)) => format!(
            "The kubelet asked for a certificate as {node} at {at}, but the Machine is called {machine}, so it is \
             not approved. The VSI {kept}, as a new one would do the same. Correct the guest's host name or, \
             if you trust that domain, set the annotation {}node-domain to it.",
            annotation::PREFIX
        ),
        (SignSource::Console, _) => format!("The console showed at {at} that Ignition ran, {unjoined}"),
        (SignSource::Probe, _) => format!("The guest answered at {at}, so it has booted, {unjoined}"),
        (SignSource::Status | SignSource::Other(_), _) => {
            format!("The status showed a sign of boot at {at}, {unjoined}")
        }
    }
}

fn notes(notes: &[Note], mood: Mood) -> String {
    let sentence = |note: &Note| match note {
        Note::StaleNode(name, provider_id) => format!(
            "Node {name} has this VSI's name or address but belongs to {}: delete it if it is stale.",
            owner(provider_id.as_deref())
        ),
        // A preview may be of saved objects, and its caller says why.
        Note::CsrsForbidden if mood == Mood::Would => "Certificate requests could not be seen.".into(),
        Note::CsrsForbidden => "Certificate requests could not be seen: listing them is forbidden.".into(),
        Note::BootCheckFails(how) => format!("The boot check fails: {}.", how.trim_end_matches('.')),
        Note::Probe(answers) => probed(answers),
        Note::MayBeOutOfReach => format!("If this host cannot reach the guest's subnet, {WAYS_OUT}."),
        Note::Console(summary) => summary.clone(),
        Note::Other(_) => String::new(),
    };
    notes.iter().map(sentence).collect::<Vec<_>>().join(" ")
}

fn overdue(Finding { vsi, state, failed, deadline, notes: seen }: &Finding, mood: Mood) -> String {
    match failed {
        true => format!("VSI {vsi} has {state}. {}", notes(seen, mood)),
        false => {
            format!("VSI {vsi} is {state} and showed no sign of boot by {}. {}", stamp(*deadline), notes(seen, mood))
        }
    }
}

fn no_evidence(cause: &NoEvidence) -> String {
    match cause {
        NoEvidence::Host(error) => error.to_string(),
        NoEvidence::PeersFailToo(how) => format!(
            "machines that have joined fail the boot check too, so the fault may be on this side of the network ({how})"
        ),
        NoEvidence::OutOfReach => format!(
            "nothing shows that this host can reach its subnet, as no guest there answers or refuses and its console \
             is not heard. Either {WAYS_OUT}"
        ),
        NoEvidence::PassedBeforeRunning => "the boot check passes, although the VSI was not seen to run".into(),
    }
}

fn keep(why: &KeepReason, kept: &str, mood: Mood) -> String {
    use KeepReason::*;
    match why {
        NoEvidence(cause) => format!("The VSI {kept} until it can be judged: {}. This is tried again.", no_evidence(cause)),
        Unreadable(error) => format!("The VSI {kept}, as it cannot be read: {}", with_advice(error)),
        Changing => format!("It {kept} until it reaches a status by which it can be judged."),
        // A preview may be of the Go provider's Machine, for which there is no retry.
        Exhausted if mood == Mood::Would => "It is already the replacement, and there is no second one.".into(),
        LastingCause(_) if mood == Mood::Would => "A new VSI would meet the same, so its one replacement would be saved.".into(),
        Exhausted => "It is already the replacement, and there is no second one, so a person must act. \
                      Find the cause with `vsictl explain`, put it right, and then run `vsictl retry` or delete the Machine."
            .into(),
        Disabled(why) => disabled(why),
        ApprovalWindow { closes } => format!(
            "A new VSI could come too late: this Machine's certificate is approved only until {}. Delete the Machine.",
            stamp(*closes)
        ),
        Hold { until } => format!("It {kept} until {}, as {} asks.", stamp(*until), annotation::HOLD_UNTIL),
        LastingCause(_) => "A new VSI would meet the same, so its one replacement is saved. It goes on when its user data, \
                            image or profile changes, when another machine of its cohort joins, or on `vsictl retry`. \
                            An edit of a MachineSet does not reach it: after that, delete the Machine."
            .into(),
        // It names no time, so that a further trial does not rewrite every held Machine.
        Cohort { cohort, trials, .. } => format!(
            "Others with {} are stuck too, so its one replacement is saved until one of them joins. \
             On trial: {}. Check that source, the image and the zone's network.",
            shared(cohort),
            trials.join(", ")
        ),
        CohortReleased { cohort, until } => format!(
            "Another machine with {} has joined since. This one has until {} to boot by itself.",
            shared(cohort),
            stamp(*until)
        ),
        CohortUnreadable(error) => format!("Its cohort cannot be read: {error}."),
        NoRoom => "There is no room for it, which a new VSI would not change.".into(),
        Restarting { state, remedy } => {
            format!("The VSI is {state}. {}", upkeep::remedy(remedy, mood))
        }
        Suspended => "IBM has suspended it, so it cannot be deleted. Ask IBM's support.".into(),
        Blocked(error) => format!("It {kept}, as no successor could be built: {}", with_advice(error)),
    }
}

fn shared(Cohort { zone, image, source, .. }: &Cohort) -> String {
    format!("zone {zone}, image {image} and Ignition source {}", source.as_deref().unwrap_or("none"))
}

fn disabled(why: &Disabled) -> String {
    let advice = "Look at its serial console, or delete the Machine.";
    match why {
        Disabled::ControlPlane => format!("A control-plane Machine is never replaced. {advice}"),
        Disabled::Adopted => format!(
            "An adopted VSI is never replaced, and this one was there before the Machine was created or restored, \
             was found by its name, or was not watched at its deadline. {advice}"
        ),
        Disabled::InvalidSettings(cause) => format!("Replacement is suspended: {}. {advice}", settings(cause)),
        Disabled::BySetting => format!("Replacement is disabled by the setting `replacement`. {advice}"),
        Disabled::LocalUserData => {
            "Its user data fetches no remote Ignition config, so a new VSI is unlikely to do better. \
                                    Set `replacement` to `always` to have it replaced all the same."
                .into()
        }
    }
}

fn volumes(node: &Result<String, HostError>) -> String {
    match node {
        Ok(node) => format!("Node {node} still has volumes attached"),
        Err(error) => format!("Whether its Node has volumes attached cannot be seen: {error}"),
    }
}

fn deletion(wait: &DeletionWait, kept: &str) -> String {
    match wait {
        DeletionWait::Requested { vsi, since, failure, state } => format!(
            "The deletion of VSI {vsi} was asked for at {}. {}",
            stamp(*since),
            failure
                .as_ref()
                .map_or_else(|| it_is(state), |how| format!("An attempt failed: {how}. It is tried again."))
        ),
        DeletionWait::Unjudged(vsi) => format!("VSI {vsi} is not deleted until it can be judged."),
        DeletionWait::Doubt(Doubt::Cloud(error)) => {
            format!("The Machine {kept} until its VSI is known to be gone: {}", with_advice(error))
        }
        DeletionWait::Doubt(cause) => doubt(cause),
        DeletionWait::CreateUnanswered { until } => format!(
            "A request to create the VSI got no answer. The Machine is released at {}, unless the VSI turns up.",
            stamp(*until)
        ),
        DeletionWait::PoolMembers => "The VSI's pool members are removed first.".into(),
        DeletionWait::NodeNotDeleted(error) => {
            format!("The VSI is gone, but its Node cannot be deleted: {error}. This is tried again.")
        }
    }
}

/// How a delete failed that the cloud had accepted.
pub(crate) fn delete_fell_back(vsi: &Instance) -> String {
    format!("it was being deleted and then became {}", vsi.state())
}
