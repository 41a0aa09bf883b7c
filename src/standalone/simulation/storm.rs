//! One seed's run: a storm of edits, requests and mishaps, and then a calm in which the set must settle.

use fastrand::Rng;

use super::Seen;
use super::lives::Stage::*;
use super::lives::{Life, Moment, Pool};
use super::world::{Files, Flags, VERSIONS, World};
use crate::standalone::rollout::{Amount, HaltCause};

const MOST_REPLICAS: usize = 6;
const STORM_STEPS: usize = 40;
/// Far more than the longest rollout needs, one Machine at a time.
const MOST_CALM_STEPS: usize = 200;

/// The chance of each kind of trouble. A seed turns each on or off, so that no kind hides another.
#[derive(Debug, Default)]
struct Trouble {
    crash: f64,
    edit: f64,
    scale: f64,
    order: f64,
    stuck: f64,
    slow: f64,
    mishap: f64,
    hold: f64,
}

struct Storm {
    world: World,
    rng: Rng,
    trouble: Trouble,
    /// For how many more steps `may_roll` is false.
    still_for: usize,
}

pub(super) fn run(seed: u64) -> World {
    let mut rng = Rng::with_seed(seed);
    let mut sometimes = |most: f64| if rng.u8(..3) > 0 { most * rng.f64() } else { 0.0 };
    let trouble = Trouble {
        crash: sometimes(0.3),
        edit: sometimes(0.2),
        scale: sometimes(0.2),
        order: sometimes(0.3),
        stuck: sometimes(0.5),
        slow: sometimes(0.7),
        mishap: sometimes(0.4),
        hold: sometimes(0.2),
    };
    let files = Files {
        replicas: rng.usize(1..=MOST_REPLICAS),
        has_pool: rng.bool(),
        replaces: rng.u8(..3) > 0,
        is_control_plane: rng.u8(..10) == 0,
        ..Files::default()
    };
    let mut storm = Storm { world: World::settled(files), rng, trouble, still_for: 0 };
    storm.world.note(format!("{:?}", storm.trouble));
    let rolls_at = storm.rng.usize(..STORM_STEPS / 2);
    for step in 0..STORM_STEPS {
        if step == rolls_at {
            storm.edit_template();
            storm.request();
        }
        storm.step();
    }
    storm.calm();
    storm.world
}

impl Storm {
    fn chance(&mut self, chance: f64) -> bool {
        self.rng.f64() < chance
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn step(&mut self) {
        self.pass_time();
        let Trouble { crash, edit, scale, order, mishap, hold, .. } = self.trouble;
        // People act more often on a rollout that has halted.
        let urge = if self.world.halt().is_some() { 0.08 } else { 0.0 };
        let acts = [
            (edit + urge, Self::edit as fn(&mut Self)),
            (scale, Self::scale),
            (order + urge, Self::order),
            (mishap, Self::mishap),
            (hold, Self::hold),
        ];
        for (chance, act) in acts {
            if self.chance(chance) {
                act(self);
            }
        }
        self.still_for = if self.chance(crash / 3.0) { self.rng.usize(1..5) } else { self.still_for.saturating_sub(1) };
        if self.chance(crash / 2.0) {
            let is_lost = !self.world.plan(true).0.is_empty();
            return self.world.count(Seen::PlanDropped, is_lost);
        }
        self.world.round(self.still_for == 0, |_| self.rng.f64() >= crash);
    }

    fn edit_template(&mut self) {
        let (mut files, step) = (self.world.files, self.rng.usize(1..VERSIONS));
        let field = if self.rng.u8(..3) > 0 { &mut files.image } else { &mut files.data };
        *field = (*field + step) % VERSIONS;
        self.world.edit(files);
    }

    fn edit(&mut self) {
        let files = self.world.files;
        let oldest = self.world.lives.values().filter(|life| life.is_member()).min_by_key(|life| life.born);
        let earlier = oldest.and_then(|life| Some((life.image, life.vsi?.1)));
        match (self.rng.u8(..10), earlier) {
            _ if files.lacks_set => self.world.edit(Files { lacks_set: false, ..files }),
            (0..=2, Some((image, data))) => self.world.edit(Files { image, data, ..files }),
            (3, _) => self.world.edit(Files { lacks_set: true, ..files }),
            (4, _) => self.world.edit(Files { has_pool: !files.has_pool, ..files }),
            (5, _) => self.world.edit(Files { replaces: !files.replaces, ..files }),
            (6 | 7, _) => self.edit_template(),
            _ => {
                self.edit_template();
                self.request();
            }
        }
    }

    fn scale(&mut self) {
        let replicas = self.rng.usize(..=MOST_REPLICAS);
        self.world.edit(Files { replicas, ..self.world.files });
    }

    fn order(&mut self) {
        if self.rng.u8(..4) == 0 { self.world.cancel() } else { self.request() }
    }

    fn request(&mut self) {
        use Amount::{Count, Percent};
        let mut amount = || {
            let amount = self.pick(&[Count(0), Count(1), Count(2), Count(3), Percent(10), Percent(34), Percent(100)]);
            self.rng.bool().then_some(amount)
        };
        let (surge, unavailable) = (amount(), amount());
        let all = self.rng.u8(..4) == 0;
        self.world.request(Flags { surge, unavailable, all });
    }

    /// Does something to one of the Machines.
    fn meddle(&mut self, act: impl FnOnce(&mut Life, u8, Moment)) {
        let (what, now, lives) = (self.rng.u8(..12), self.world.now, &mut self.world.lives);
        let nth = self.rng.usize(..lives.len().max(1));
        if let Some(life) = lives.values_mut().nth(nth).filter(|life| life.is_member()) {
            act(life, what, now);
        }
    }

    fn mishap(&mut self) {
        self.meddle(|life, what, now| match what {
            0 => life.is_deleted = true,
            _ if life.stage != Running => {}
            1 => life.pool = life.pool.and(Some(Pool::Failing(now))),
            2 | 3 => life.enter(StoppedByPerson, now),
            4 => life.enter(Preempted, now),
            5 => life.enter(NodeGone, now),
            6 => life.enter(Doubted, now),
            7 => life.enter(Down, now),
            8 => life.enter(Unrestartable, now),
            _ => life.enter(Gone, now),
        });
    }

    fn hold(&mut self) {
        self.meddle(|life, what, now| match what {
            0 | 1 => life.has_misspelt_setting ^= true,
            2..=4 => life.has_replacement_disabled ^= true,
            _ => life.held_until = now + Moment::from(what) * 200,
        });
    }

    /// What the engine and the cloud do in one step.
    fn pass_time(&mut self) {
        // A shortage must at times outlast the rollout's patience.
        let longest = if self.world.lives.values().any(|life| life.stage == NoRoom) { 1500 } else { 400 };
        self.world.now += self.pick(&[20, 60, 60, 120, longest]);
        for (name, life) in std::mem::take(&mut self.world.lives) {
            let next = if self.chance(self.trouble.slow) { Some(life) } else { self.advance(life) };
            self.world.lives.extend(next.map(|life| (name, life)));
        }
    }

    /// None once it is gone.
    fn advance(&mut self, mut life: Life) -> Option<Life> {
        let (now, is_unlucky) = (self.world.now, self.chance(self.trouble.stuck));
        // In the calm, each trouble that can end by itself does.
        let lasts = self.trouble.stuck + self.trouble.mishap > 0.0 && self.rng.u8(..8) > 0;
        let stage = match life.stage {
            _ if life.is_deleted => return self.chance(self.trouble.slow).then_some(life),
            New if is_unlucky => self.pick(&[CreateFails, BadSpec, NoRoom, Booting]),
            Booting if is_unlucky => {
                self.pick(&[Replacing, Replacing, AwaitsTrials, Exhausted, LastingCause, NeverReplaced, OutOfSight])
            }
            NoRoom if lasts || is_unlucky => NoRoom,
            CreateFails | Exhausted | LastingCause | NeverReplaced | OutOfSight if lasts => life.stage,
            StoppedByPerson | NodeGone if lasts => life.stage,
            New | CreateFails | NoRoom | Replacing => Booting,
            AwaitsTrials if !life.is_held(now) => Replacing,
            Down => Restarting,
            Restarting if lasts => self.pick(&[Running, Unrestartable]),
            Unrestartable if lasts => self.pick(&[Unrestartable, Unrestartable, Unrestartable, Unread]),
            Unread => Unrestartable,
            Doubted if lasts => self.pick(&[Doubted, Running, Gone]),
            AwaitsTrials | BadSpec | Unrestartable | Gone | Preempted => life.stage,
            _ => Running,
        };
        if matches!(stage, Booting | NoRoom) && (life.vsi.is_none() || life.stage == Replacing) {
            life.vsi = Some((now, self.world.files.data));
        }
        if life.stage == Running {
            life.pool = life.pool.map(|pool| match pool {
                Pool::Out | Pool::Adding if is_unlucky => Pool::Failing(now),
                Pool::Out if lasts => Pool::Adding,
                Pool::Failing(_) if lasts => pool,
                _ => Pool::In,
            });
        }
        if stage != life.stage {
            life.enter(stage, now);
        }
        Some(life)
    }

    /// The trouble ends. A person does only what the loop leaves to a person.
    fn calm(&mut self) {
        self.trouble = Trouble::default();
        self.world.note("the calm begins");
        self.world.edit(Files { lacks_set: false, ..self.world.files });
        self.world.lives.values_mut().for_each(|life| (life.held_until, life.has_misspelt_setting) = (0, false));
        // Each place is filled once, and once more for a request that is still to be taken up. An old Machine that is
        // still to get a VSI may become current after its successor was added.
        let world = &self.world;
        let unbuilt = world.lives.values().filter(|life| life.is_member() && !life.is_joined()).count();
        let most = world.added + world.files.replicas * (1 + usize::from(world.asked.is_some())) + unbuilt;
        self.settle();
        self.world.require(self.world.added <= most, "calm: too many VSIs were built");

        let world = &mut self.world;
        let outdated = world.lives.values().filter(|life| world.files.outdates(life)).count();
        if outdated > 0 {
            let staying = if world.files.is_control_plane { outdated } else { 0 };
            let expected = world.added + outdated - staying;
            world.request(Flags::default());
            self.settle();
            let world = &mut self.world;
            let is_current = world.lives.values().filter(|life| world.files.outdates(life)).count() == staying;
            world.require(is_current && world.added == expected, "calm: a rollout did not build one VSI for each");
        }
    }

    fn settle(&mut self) {
        for _ in 0..MOST_CALM_STEPS {
            self.pass_time();
            let world = &mut self.world;
            let (round, now) = (world.round(true, |_| true), world.now);
            if world.broken.is_some() {
                return;
            }
            let is_moving = |life: &Life| !life.serves() && !life.is_lost() && life.stage != BadSpec;
            if !round.made.is_empty() || world.lives.values().any(is_moving) {
                continue;
            }
            if let Some(life) = world.lives.values_mut().find(|life| life.stuck(now).is_some()) {
                life.is_deleted = true;
            } else if world.halt() == Some(HaltCause::NoRoom) {
                world.request(Flags { surge: Some(Amount::Count(1)), ..Flags::default() });
            } else {
                let is_over = !world.stored().is_open() && round.warnings.is_empty();
                world.require(is_over && world.lives.len() == world.files.replicas, "calm: it stands unsettled");
                world.now += 86_400;
                let is_quiet = world.plan(true).0.is_empty();
                return world.require(is_quiet, "calm: one more plan is not empty");
            }
        }
        self.world.require(false, "calm: it does not settle");
    }
}
