//! Counts the situations that the runs reach. A check proves nothing about one that never comes up.

use std::collections::BTreeMap;
use std::fmt;

macro_rules! situations {
    ($($name:ident)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Seen { $($name),* }
        const ALL: &[Seen] = &[$(Seen::$name),*];
    };
}

situations! {
    Life Pass ConcurrentPasses
    JoinedByNodeLink JoinedByNodeAppearing JoinedByBootCheck JoinedBySignOfBoot JoinedUnwatched

    CrashBeforeWrite CrashAfterWrite LostCloudReply LostStoreReply
    OldLeadersCreateLanded OldLeadersDeleteLanded OldLeadersStoreWriteLanded
    StaleMachine WriteConflict StaleEvidence StaleVsi ListingGap ListingGhost False404
    Throttled ServerError ExpiredToken SkewedReplacement
    DeleteRefused DeleteFellBack VsiFailed VsiRenamed VsiStopped VsiDeletedFromOutside
    NameHeldByStranger NamesakeInOwnVpc SignVanished
    RecordLost ManifestReplaced RecordAndStatusLost OldExportApplied Restored SpecEdited
    SuccessorAdopted NodeWithoutProviderId WaitedForVolumes

    Adopted RecoveredByName Replaced ReplacedFailedVsi CalledOff CalledOffAfterDelete OldNodeDeleted Drained
    TrialSlotsFull FurtherTrial ReleasedByJoin
    DeletedWhileCreating DeletedWhileReplacing ReleasedAfterDoubt
    KeptControlPlane KeptOnVanishedSign KeptAsIgnited Exhausted Held Blocked EvidenceUnavailable
    FailedForSpec FailedForLoss FailedForExhaustion CauseQuoted WentOnAfterCause

    SignByProbe ProbedInBackground ProbeSilent ProbeNotMade BootCheckSilent GuestRebooted NeighbourTried
    ReplacedAfterFreshProbe ReplacedDespiteSshd
    ReachShownByGuest ReachShownByNeighbour ReachShownByConsole KeptOutOfReach
    SignByConsole ConsoleDenied ConsoleTaken ConsoleSplit ConsoleLineMissed ConsoleIdleLimit ConsoleSessionLimit
    ConsoleFreedAfterSign ConsoleFreedForHold ConsoleFreedBySetting
    HeldForLastingCause LastingCauseMended LastingCauseOutlived LastingCauseRetried WentOnAfterMend
    RetryAsked RetryGranted ReplacedAgain MishapAfterRetry

    NoRoom TurnTaken LongestPause ReleasedBySuccess FallbackTried Resized ResizeRefused StoppedInShortage
    HostFailed RecoveryTried Restarted GaveUpRestarting ReplacedAfterTries VsiStarted SettingInvalid
    LostAsGone LostAfterTries LossEndedByRead LossInDoubt
    JoinedAndNotRunning NodeMissing FailedForPreemption StatusLost
    MemberAddedByAddress MemberAddedById MemberFollowedReplacement MemberRefused MemberFailed StalePool
    MemberRemovedForEdit MemberRemovedForReplacement MemberRemovedForDeletion MemberRemovedForFailure
    MemberRemovedAfterVsi MemberRemovedByPerson StrangerHasOurTarget BalancerBusy BalancerGone LifeWithoutUpkeep

    LimitActionOvertaken LimitStopTakenForOurs LimitStopDisowned LimitRunMissed LimitTryLapsed LimitMemberTakenForOurs
    LimitSignDuringDelete LimitSignNeverStored LimitRequestTooLate LimitRenamedUnrecorded LimitLateTrial
    LimitSubnetUnknown LimitMendedDuringCreate LimitHangAssumed
}

/// These take several faults at once, and only a run of [`LONG_RUN`] lives is sure to reach them.
const RARE: [Seen; 4] =
    [Seen::LimitStopDisowned, Seen::LimitRequestTooLate, Seen::LimitSignNeverStored, Seen::OldNodeDeleted];
/// No run of seeds is sure to reach these, so a directed run in `incidents.rs` does.
const DIRECTED: [Seen; 6] = [
    Seen::LimitHangAssumed,
    Seen::LongestPause,
    Seen::LimitTryLapsed,
    Seen::LimitLateTrial,
    Seen::LimitSubnetUnknown,
    Seen::LimitMendedDuringCreate,
];
const LONG_RUN: u64 = 200_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reach(BTreeMap<Seen, u64>);

impl Reach {
    pub fn count(&mut self, seen: Seen) {
        *self.0.entry(seen).or_default() += 1;
    }

    pub fn of(&self, seen: Seen) -> u64 {
        self.0.get(&seen).copied().unwrap_or_default()
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(seen, count)| *self.0.entry(*seen).or_default() += count);
    }

    pub fn missed(&self) -> Vec<Seen> {
        let due = |seen: &Seen| !DIRECTED.contains(seen) && (!RARE.contains(seen) || self.of(Seen::Life) >= LONG_RUN);
        ALL.iter().copied().filter(|seen| due(seen) && self.of(*seen) == 0).collect()
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ALL.iter().try_for_each(|seen| writeln!(f, "{:>12} {seen:?}", self.of(*seen)))
    }
}
