//! The explanation of another platform's Machine, which leaves out all that is said of VSIs.

use ibmcloud_provider::machine::Verdict;

use super::advice::{Headline, Situation};
use super::report::Report;
use super::upkeep::Upkeep;
use crate::diagnose::commands::Commands;
use crate::diagnose::other_platform::Finding;

impl Report {
    pub(super) fn of_other_platform(self, finding: &Finding, gaps: Vec<String>, commands: &Commands) -> Self {
        let situation = match finding {
            Finding::Failed(_) => Situation::Failed,
            Finding::NoInstance(_) => Situation::NoVsi,
            Finding::NodeMissing(_) => Situation::Upkeep(Upkeep::NodeMissing),
            other => other.verdict().map_or(Situation::Deleting, Situation::Judged),
        };
        let headline = match finding {
            Finding::Overdue(_) => Headline::of(Verdict::ReplacementDisabled, "it is overdue, with no Node or CSR"),
            Finding::NoInstance(_) => Headline::plain("it has no instance"),
            _ => situation.headline(),
        };
        let advice = match finding {
            Finding::Joined(_) => "Nothing.".into(),
            Finding::Waiting(_) | Finding::Deleting | Finding::NoInstance(None) => "Nothing yet. If it lasts, read its events.".into(),
            Finding::NoInstance(Some(_)) => "Put right the cause named above.".into(),
            Finding::Failed(_) if self.machine.is_control_plane() => {
                "Put right the cause named above, and follow OpenShift's procedure for replacing a control-plane Machine.".into()
            }
            Finding::Failed(_) => "Put right the cause named above, and then delete the Machine.".into(),
            Finding::NodeMissing(_) | Finding::Overdue(_) => {
                "Look at the instance and its serial console on its own platform.".into()
            }
            Finding::NodeNotLinked(_) => commands.advise_on_link(),
            Finding::Requested(_) => commands.advise_on_request(),
            Finding::Unseen(_) => "Supply the Nodes and CSRs, and ask again.".into(),
        };
        let own = "Its instance: only the Nodes and CSRs of another platform's Machine are looked at.".into();
        Self {
            verdict: finding.verdict().map(|verdict| verdict.to_string()),
            health: finding.health(),
            message: finding.message(),
            advice: vec![advice],
            next: Vec::new(),
            seen: Vec::new(),
            unseen: [vec![own], gaps].concat(),
            is_blocked: matches!(finding, Finding::NoInstance(Some(_))),
            is_stuck: matches!(finding, Finding::Overdue(_)),
            situation,
            headline,
            ..self
        }
    }
}
