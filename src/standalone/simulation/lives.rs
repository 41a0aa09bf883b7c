//! What is true of one Machine, and the status that a pass would store for it.

use ibmcloud_provider::Time;
use ibmcloud_provider::machine::Machine;
use ibmcloud_provider::machine::names::annotation;
use serde_json::{Value, from_value, json};

use self::Stage::*;
use super::Seen;

/// A time, in seconds since the run began.
pub(super) type Moment = i64;

pub(super) const DEADLINE: Moment = 300;
const PATIENCE: Moment = 60;
/// Two deadlines and 15 minutes.
const TIME_TO_SETTLE: Moment = 2 * DEADLINE + 900;

pub(super) fn time(moment: Moment) -> Time {
    Time::from_timestamp(1_800_000_000 + moment, 0).unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(super) enum Stage {
    // It has no VSI.
    New,
    CreateFails,
    BadSpec,
    // It has not joined.
    NoRoom,
    Booting,
    Replacing,
    AwaitsTrials,
    Exhausted,
    LastingCause,
    NeverReplaced,
    OutOfSight,
    // It has joined.
    Running,
    /// The VSI runs, and gave a 404.
    Doubted,
    NodeGone,
    StoppedByPerson,
    /// The VSI has failed, and has tries left.
    Down,
    Restarting,
    Unrestartable,
    /// The same, and the last read failed.
    Unread,
    // It had joined, and is given up.
    Gone,
    Preempted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pool {
    /// No pass has come to it yet.
    Out,
    Adding,
    Failing(Moment),
    In,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Life {
    pub stage: Stage,
    /// When that stage began.
    pub since: Moment,
    pub born: Moment,
    joined_at: Moment,
    pub image: usize,
    /// When its last VSI was created, and with which user data.
    pub vsi: Option<(Moment, usize)>,
    /// None if it is to be in no pool.
    pub pool: Option<Pool>,
    pub held_until: Moment,
    pub has_misspelt_setting: bool,
    pub has_replacement_disabled: bool,
    pub is_deleted: bool,
}

impl Life {
    pub(super) fn new(born: Moment, image: usize, has_pool: bool) -> Self {
        Self {
            stage: New,
            since: born,
            born,
            joined_at: born,
            image,
            vsi: None,
            pool: has_pool.then_some(Pool::Out),
            held_until: Moment::MIN,
            has_misspelt_setting: false,
            has_replacement_disabled: false,
            is_deleted: false,
        }
    }

    pub(super) fn enter(&mut self, stage: Stage, now: Moment) {
        if !self.has_ever_joined() {
            self.joined_at = now;
        }
        (self.stage, self.since) = (stage, now);
    }

    pub(super) fn is_member(&self) -> bool {
        !self.is_deleted && self.stage != Preempted
    }

    fn has_ever_joined(&self) -> bool {
        self.stage >= Running
    }

    pub(super) fn is_joined(&self) -> bool {
        self.is_member() && self.has_ever_joined() && self.stage != Gone
    }

    pub(super) fn serves(&self) -> bool {
        self.is_member() && self.stage == Running && self.pool.is_none_or(|pool| pool == Pool::In)
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_member() && matches!(self.stage, Gone | Unrestartable)
    }

    /// Whether it has joined and does not serve, or is stuck.
    pub(super) fn is_unhealthy(&self, now: Moment) -> bool {
        self.is_member() && !self.serves() && (self.has_ever_joined() || self.stuck(now).is_some())
    }

    /// Whether it is still to join, or to get into its pool.
    pub(super) fn is_unproven(&self) -> bool {
        self.is_member() && !self.serves() && (!self.has_ever_joined() || matches!(self.stage, Running | Doubted))
    }

    pub(super) fn is_held(&self, now: Moment) -> bool {
        now < self.held_until || self.has_misspelt_setting
    }

    /// How it would halt a rollout, if it is not expected to come into service by itself.
    pub(super) fn stuck(&self, now: Moment) -> Option<Seen> {
        let is_overdue = self.vsi.is_some_and(|(created, _)| now - created >= DEADLINE + PATIENCE);
        let pool_stays_failed = matches!(self.pool, Some(Pool::Failing(since)) if now - since >= PATIENCE);
        match self.stage {
            _ if !self.is_member() => None,
            Running | Doubted | Unread if pool_stays_failed => Some(Seen::HaltedByPool),
            Running | Doubted | Restarting => None,
            NodeGone | StoppedByPerson | Down | Unrestartable | Unread | Gone => Some(Seen::HaltedByHealth),
            BadSpec => Some(Seen::HaltedBySpec),
            CreateFails if now - self.since >= PATIENCE => Some(Seen::HaltedByCreate),
            Exhausted | LastingCause | NeverReplaced => Some(Seen::HaltedByBoot),
            AwaitsTrials if self.is_held(now) => Some(Seen::HaltedByBoot),
            OutOfSight if is_overdue && now - self.since >= PATIENCE => Some(Seen::HaltedByBoot),
            _ if now - self.born < TIME_TO_SETTLE => None,
            NoRoom => Some(Seen::HaltedByShortage),
            _ => Some(Seen::HaltedByBoot),
        }
    }

    /// Writes it to `machine`. `fingerprints` are those of each version of the user data.
    pub(super) fn show(&self, machine: &mut Machine, fingerprints: &[String]) {
        let id = format!("vsi-{}", machine.name());
        let mut record = json!({ "version": 1, "machine": machine.key().to_string() });
        let mut provider = json!({});
        if let Some((created, data)) = self.vsi {
            let (created, deadline) = (time(created), time(created + DEADLINE));
            record["vsi"] =
                json!({ "id": id, "region": "us-south", "vpcId": "vpc", "createdAt": created, "deadline": deadline });
            record["userDataHmac"] = json!(fingerprints[data]);
            provider = json!({ "instanceId": id, "instanceState": self.vsi_status() });
            machine.spec.provider_id = Some(format!("ibm://account///test/{id}"));
        }
        if self.has_ever_joined() {
            record["joinedAt"] = json!(time(self.joined_at));
        }
        let since = time(self.since);
        match self.stage {
            CreateFails => {
                provider["conditions"] =
                    json!([{ "type": "MachineCreated", "status": "False", "lastTransitionTime": since }]);
            }
            NoRoom => record["restart"] = json!({ "shortage": true, "tries": 9 }),
            LastingCause => provider["diagnosis"] = json!({ "newVsiHelps": false }),
            Doubted => record["missingSince"] = json!(since),
            Down => record["restart"] = json!({ "tries": 4 }),
            Restarting => record["restart"] = json!({ "tries": 5, "stage": "starting" }),
            Unrestartable | Unread | StoppedByPerson => record["restart"] = json!({ "tries": 5 }),
            _ => {}
        }
        provider["restart"] = record["restart"].clone();
        if let Some(pool) = self.pool.filter(|pool| *pool != Pool::Out && self.is_joined()) {
            provider["poolMembers"] = json!([{
                "loadBalancer": "front", "pool": "blue", "port": 80, "loadBalancerId": "lb", "poolId": "pool",
                "region": "us-south", "vpcId": "vpc", "vsi": id, "target": id, "id": (pool == Pool::In).then_some("m"),
            }]);
        }
        let phase = match self.stage {
            BadSpec | Gone | Preempted => "Failed",
            New | CreateFails | NoRoom => "Provisioning",
            _ if self.has_ever_joined() => "Running",
            _ => "Provisioned",
        };
        let error = (phase == "Failed").then_some("It is given up.");
        let status = json!({
            "phase": phase, "errorMessage": error, "conditions": self.conditions(), "providerStatus": provider,
        });
        machine.status = from_value(status).unwrap();
        if self.is_deleted {
            machine.metadata.deletion_timestamp.get_or_insert(since);
        }
        let annotations = [
            (annotation::RECORD, Some(record.to_string())),
            (annotation::HOLD_UNTIL, (self.held_until > 0).then(|| time(self.held_until).to_rfc3339())),
            ("ibmcloud-provider/console", self.has_misspelt_setting.then(|| "of".into())),
            ("ibmcloud-provider/replacement", self.has_replacement_disabled.then(|| "disabled".into())),
        ];
        machine.metadata.annotations =
            annotations.into_iter().filter_map(|(key, it)| Some((key.into(), it?))).collect();
        machine.record().unwrap();
    }

    fn vsi_status(&self) -> &'static str {
        match self.stage {
            NoRoom | Down | Unrestartable | Unread => "failed",
            StoppedByPerson | Preempted => "stopped",
            Restarting => "starting",
            Replacing => "deleting",
            _ => "running",
        }
    }

    fn conditions(&self) -> Vec<Value> {
        fn condition(kind: &str, status: &str, reason: &str, since: Moment) -> Value {
            json!({ "type": kind, "status": status, "reason": reason, "lastTransitionTime": time(since) })
        }
        let unmet = |kind, reason| condition(kind, "False", reason, self.since);
        let verdict = match self.stage {
            New | CreateFails | BadSpec => None,
            NoRoom => Some(unmet("NodeJoined", "WaitingForCapacity")),
            Booting => Some(unmet("NodeJoined", "Booting")),
            Replacing => Some(unmet("NodeJoined", "Replacing")),
            AwaitsTrials | LastingCause => Some(unmet("NodeJoined", "ReplacementHeld")),
            Exhausted => Some(unmet("NodeJoined", "ReplacementExhausted")),
            NeverReplaced => Some(unmet("NodeJoined", "ReplacementDisabled")),
            OutOfSight => Some(condition("NodeJoined", "Unknown", "EvidenceUnavailable", self.since)),
            _ => Some(condition("NodeJoined", "True", "Joined", self.joined_at)),
        };
        let sight = match self.stage {
            Doubted | Unread => Some(condition("InstanceExists", "Unknown", "ErrorCheckingProvider", self.since)),
            Gone => Some(unmet("InstanceExists", "InstanceMissing")),
            NodeGone => Some(unmet("NodeExists", "NodeMissing")),
            _ => None,
        };
        let power = match self.stage {
            NoRoom => Some("NoCapacity"),
            StoppedByPerson => Some("InstanceStopped"),
            Down | Unrestartable | Unread => Some("InstanceFailed"),
            Restarting => Some("BeingRestarted"),
            Preempted => Some("Preempted"),
            _ => None,
        };
        let pool = match self.pool.filter(|_| self.is_joined()) {
            Some(Pool::Adding) => Some(unmet("PoolMembersApplied", "Updating")),
            Some(Pool::Failing(since)) => {
                let mut failing = condition("PoolMembersApplied", "False", "Failing", since);
                failing["severity"] = json!("Warning");
                Some(failing)
            }
            _ => None,
        };
        [verdict, sight, power.map(|reason| unmet("InstanceRunning", reason)), pool].into_iter().flatten().collect()
    }
}
