//! The triage of a fleet, for people.

use ibmcloud_provider::text::printable;
use ibmcloud_provider::{Time, stamp};

use super::picture;
use super::text::{relative, section};
use crate::diagnose::Manager;
use crate::diagnose::explain::{Case, Group, Owner, Triage};
use crate::output::{Table, age, clean, counted};

const MESSAGE_WIDTH: usize = 400;

pub(super) fn render(triage: &Triage) -> String {
    let cases = || triage.groups.iter().flat_map(|group| &group.machines);
    let (total, time) = (counted(triage.total, "Machine"), stamp(triage.time));
    let title = match (triage.total, cases().count()) {
        (0, _) => format!("There are no Machines, as of {time}."),
        (_, 0) => format!("Nothing needs a look among {total}, as of {time}: each has joined and shows no fault."),
        (_, 1) => format!("1 of {total} needs a look, as of {time}."),
        (_, count) => format!("{count} of {total} need a look, as of {time}."),
    };
    let has = |manager| cases().any(|case| case.managed_by == manager);
    let remarks = [
        has(Manager::GoProvider)
            .then(|| "The Go provider is in charge; a verdict is what this provider would say.".into()),
        has(Manager::OtherProvider).then(|| "Machines of other platforms are judged by Nodes and CSRs alone.".into()),
        triage.not_running.as_ref().map(|why| format!("This is what was last stored: {why}.")),
    ];
    let with_namespace = cases().any(|case| cases().next().is_some_and(|first| first.namespace != case.namespace));
    let mut sections = vec![section(&title, "", remarks.into_iter().flatten())];
    sections.extend(triage.groups.iter().map(|it| group(it, with_namespace, triage.time)));
    sections
        .extend((!triage.unseen.is_empty()).then(|| section("Evidence that could not be had", "- ", &triage.unseen)));
    sections.join("\n\n")
}

fn group(Group { kind, machines }: &Group, with_namespace: bool, now: Time) -> String {
    let mut text = clean(format_args!("{} ({}): {}", kind.cause, counted(machines.len(), "Machine"), kind.summary));
    let header = ["NAME", "ZONE", "AGE", "VERDICT", "NEXT CLOCK"].map(String::from);
    let table =
        Table::default().render([header].into_iter().chain(machines.iter().map(|it| row(it, with_namespace, now))));
    let messages = machines.iter().map(|case| Some(&case.message).filter(|it| !kind.says_it_all && !it.is_empty()));
    for (line, message) in table.lines().zip([None].into_iter().chain(messages)) {
        text += &format!("\n  {line}");
        text.extend(message.map(|message| format!("\n    {}", printable(message, MESSAGE_WIDTH))));
    }
    let Some(first) = machines.first() else { return text };
    let is_shared = machines.iter().all(|case| case.advice == first.advice);
    text += &if is_shared { "\n  Next step:".into() } else { format!("\n  Next step, for {}:", clean(&first.name)) };
    let more = format!("For more: `{}`", first.explain);
    first.advice.iter().chain([&more]).fold(text, |text, step| format!("{text}\n    - {}", clean(step)))
}

fn row(case: &Case, with_namespace: bool, now: Time) -> [String; 5] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let mut name = if with_namespace { format!("{}/{}", case.namespace, case.name) } else { case.name.clone() };
    name.extend(case.control_plane.then_some(" (control plane)"));
    // One that deletes is still to act when its time has passed.
    let deletes = |owner| matches!(owner, Owner::GoProvider | Owner::HealthCheck | Owner::Autoscaler);
    let next = case.clocks.iter().find(|it| deletes(it.name)).or(case.clocks.iter().find(|it| it.until > now));
    let next = next.map(|clock| format!("{}, {}", picture::owner(clock.name), relative(clock.until, now)));
    let age = case.created_at.map(|born| age(born, now));
    [name, or_dash(case.zone.clone()), or_dash(age), or_dash(case.verdict.clone()), or_dash(next)]
}
