//! What can befall a call on its way, be it to the cloud or to the store.

use std::future::pending;
use std::time::Duration;

use crate::reach::Seen;
use crate::world::{World, secs, world};

tokio::task_local! {
    /// The Machine whose pass makes the call.
    pub static PASS: usize;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crash {
    Before,
    After,
    /// The write is on its way, and lands under the next leader.
    During,
}

impl Crash {
    pub const ALL: [Self; 3] = [Self::Before, Self::After, Self::During];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Cloud,
    Store,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Answered,
    RequestLost,
    ReplyLost,
    /// The caller gives up, and the write lands afterwards.
    Late,
    Crash(Crash),
}

/// One leader's way to the world. It goes dead when that leader does.
#[derive(Debug, Clone, Copy)]
pub struct Wire {
    pub term: u32,
}

impl Wire {
    /// Never returns to a leader that has died.
    pub async fn if_leading(self) {
        if world(|w| w.term != self.term) {
            pending::<()>().await;
        }
    }

    pub async fn lag(self) {
        let delay = world(World::latency);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        self.if_leading().await;
    }

    /// One leg of a pass's call. Time may pass, and others may act.
    async fn travel(self) {
        self.lag().await;
        world(|w| {
            if w.chance(w.plan.trouble.meddling / 4.0) {
                w.meddle(PASS.get());
            }
        });
    }

    pub async fn read<T>(self, read: impl FnOnce(&mut World, usize) -> T) -> T {
        self.travel().await;
        let answer = world(|w| read(w, PASS.get()));
        self.travel().await;
        answer
    }

    /// `send` runs as the request leaves, and returns what it does on landing. `None` is no answer.
    pub async fn write<T, L>(self, target: Target, send: impl FnOnce(&mut World, usize) -> L) -> Option<T>
    where
        L: FnOnce(&mut World) -> T + Send + 'static,
    {
        self.travel().await;
        let answer = world(|w| {
            let (m, fate) = (PASS.get(), w.fate(target));
            if fate != Fate::Answered {
                w.note(m, format_args!("fault on a write to the {target:?}: {fate:?}"));
            }
            let land = (fate != Fate::Crash(Crash::Before)).then(|| send(w, m));
            // The moment between a decision and its effect is where the races are.
            if w.chance(w.plan.trouble.meddling * if target == Target::Cloud { 8.0 } else { 1.0 }) {
                w.meddle(m);
            }
            let answer = land.and_then(|land| w.deliver(target, fate, land));
            if let Fate::Crash(crash) = fate {
                w.count(if crash == Crash::Before { Seen::CrashBeforeWrite } else { Seen::CrashAfterWrite });
                w.crash();
            }
            answer
        });
        self.travel().await;
        answer
    }
}

impl World {
    pub fn latency(&mut self) -> Duration {
        if self.chance(self.plan.trouble.slow) { self.up_to(secs(2)) } else { Duration::ZERO }
    }

    fn fate(&mut self, target: Target) -> Fate {
        if let Some(script) = &self.plan.script {
            if self.now() < script.from {
                return Fate::Answered;
            }
            self.writes.push(target);
            let crash = script.crashes.iter().find(|(write, _)| *write == self.writes.len());
            return crash.map_or(Fate::Answered, |(_, crash)| Fate::Crash(*crash));
        }
        // Store writes outnumber the cloud's by far, and would otherwise take nearly every fault.
        let (trouble, cloud) = (self.plan.trouble.clone(), target == Target::Cloud);
        let weight = if cloud { 2.0 } else { 0.25 };
        if self.chance(trouble.crash * weight * 2.0) {
            Fate::Crash([Crash::Before, Crash::After, Crash::During, Crash::During][self.rng.usize(..4)])
        } else if self.chance(trouble.lost_reply * weight) {
            if self.rng.u8(..3) == 0 { Fate::RequestLost } else { Fate::ReplyLost }
        } else if self.chance(trouble.late * weight) {
            Fate::Late
        } else {
            Fate::Answered
        }
    }

    fn deliver<T>(
        &mut self,
        target: Target,
        fate: Fate,
        land: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> Option<T> {
        match fate {
            Fate::Answered => return Some(land(self)),
            Fate::RequestLost | Fate::Crash(Crash::Before) => {}
            Fate::Crash(Crash::After) => drop(land(self)),
            Fate::ReplyLost => {
                self.count(if target == Target::Cloud { Seen::LostCloudReply } else { Seen::LostStoreReply });
                land(self);
            }
            Fate::Late | Fate::Crash(Crash::During) => {
                let delay = match target {
                    _ if let Some(script) = &self.plan.script => script.late.unwrap_or(secs(40)),
                    Target::Cloud if self.chance(self.plan.trouble.too_late) => self.takes(280, 500),
                    Target::Cloud if self.rng.bool() => self.takes(0, 290),
                    Target::Cloud | Target::Store => self.takes(0, 30),
                };
                self.after(delay, move |w| drop(land(w)));
            }
        }
        None
    }
}
