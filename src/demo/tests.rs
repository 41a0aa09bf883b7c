//! A check that cannot fail proves nothing, so each is shown a history in which its promise was broken.

use chrono::TimeDelta;
use ibmcloud_provider::boot::Cause;
use mock_ibmcloud::Instance;

use super::checks::check;
use super::facts::Facts;
use super::incident::Incident;
use super::run_incident;
use super::screen::Screen;
use super::summary::Summary;
use crate::output::Format;
use crate::standalone::BootCheck;

/// As on macOS.
async fn without_probes(incident: Incident) -> Facts {
    run_incident(incident, None, false, &Screen::new(Format::Json)).await.unwrap()
}

fn broken(facts: &Facts) -> Vec<&'static str> {
    check(facts).iter().filter(|promise| !promise.kept).map(|promise| promise.name).collect()
}

type Breach = fn(&mut Facts);

#[track_caller]
fn assert_breaks(facts: &Facts, promise: &str, violate: Breach) {
    let mut facts = facts.clone();
    violate(&mut facts);
    assert!(broken(&facts).contains(&promise), "{promise} is not among {:?}", broken(&facts));
    assert!(Summary::of(&facts).conclude().unwrap_err().to_string().contains(promise));
}

fn replaced(facts: &mut Facts) -> &mut Instance {
    facts.history.iter_mut().find(|vsi| vsi.gone_at.is_some()).unwrap()
}

#[tokio::test]
async fn a_system_that_routes_one_loopback_address_gets_simulated_kubelets() {
    let facts = without_probes(Incident::StuckDeleting).await;
    assert_eq!(facts.boot_check, BootCheck::Nodes);
    assert_eq!(broken(&facts), [""; 0]);
}

#[tokio::test]
async fn each_broken_promise_fails_the_demo() {
    let facts = without_probes(Incident::StuckOnce).await;
    assert_eq!(broken(&facts), [""; 0]);

    let breaches: [(&str, Breach); 11] = [
        ("once", |facts| {
            let third = replaced(facts).clone();
            facts.history.push(third);
        }),
        ("no-twin", |facts| replaced(facts).gone_at = Some(facts.end)),
        ("not-early", |facts| {
            let vsi = replaced(facts);
            vsi.delete_accepted_at = Some(vsi.created_at + TimeDelta::seconds(899));
        }),
        ("not-live", |facts| replaced(facts).ignited_when_deleted = true),
        ("not-live", |facts| facts.machines[0].is_protected = true),
        ("no-leak", |facts| facts.machines[2].removed_at = Some(facts.end)),
        ("no-leak", |facts| facts.history.last_mut().unwrap().name = "stray".into()),
        ("outcome", |facts| facts.history.last_mut().unwrap().ready = false),
        ("outcome", |facts| replaced(facts).delete_accepted_at = Some(facts.end)),
        ("outcome", |facts| facts.machines[0].diagnosed.as_mut().unwrap().0 = Cause::Dns),
        ("outcome", |facts| facts.machines[0].diagnosed.as_mut().unwrap().1 = facts.end),
    ];
    for (promise, violate) in breaches {
        assert_breaks(&facts, promise, violate);
    }
}

#[tokio::test]
async fn a_replacement_that_is_spent_on_the_wrong_ca_or_comes_late_fails_the_demo() {
    let facts = without_probes(Incident::WrongCa).await;
    assert_eq!(broken(&facts), [""; 0]);

    assert_breaks(&facts, "outcome", |facts| facts.events[0].1 += TimeDelta::minutes(1));
    assert_breaks(&facts, "outcome", |facts| facts.events[0].1 -= TimeDelta::minutes(1));
    assert_breaks(&facts, "outcome", |facts| facts.history[5].request = facts.history[0].request.clone());
}

#[tokio::test]
async fn a_rollout_that_spreads_or_costs_an_old_vsi_or_does_not_halt_fails_the_demo() {
    let facts = without_probes(Incident::BadImage).await;
    assert_eq!(broken(&facts), [""; 0]);

    let breaches: [(&str, Breach); 7] = [
        ("one-newcomer", |facts| facts.history[0].request = facts.history[3].request.clone()),
        ("old-kept", |facts| facts.history[0].delete_accepted_at = Some(facts.end)),
        ("surge", |facts| facts.history.push(facts.history[3].clone())),
        ("outcome", |facts| facts.rollout.as_mut().unwrap().halted = None),
        ("outcome", |facts| facts.rollout.as_mut().unwrap().stored.run = None),
        ("outcome", |facts| facts.history[3].appeared_at -= TimeDelta::seconds(30)),
        ("outcome", |facts| replaced(facts).delete_accepted_at = Some(facts.end)),
    ];
    for (promise, violate) in breaches {
        assert_breaks(&facts, promise, violate);
    }
}
