//! The fixture for many Machines: the work queue runs passes side by side, as in a host, on a clock that waits for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::lifecycle::{Engine, Host as _, Priority, WorkQueue};
use ibmcloud_provider::machine::{Machine, NodeRef, Phase};
use mock_ibmcloud::Route;
use tokio::task::{JoinSet, yield_now};

use crate::world::{World, key, machine, minutes, seconds};

const WORKERS: usize = 32;
/// A real timer fires a little late, so an answer from one poll is too old for the next.
const STEP: Duration = Duration::from_millis(1001);
const PACED_STEP: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Passes {
    begun: AtomicUsize,
    ended: AtomicUsize,
}

pub struct Fleet {
    pub world: Arc<World>,
    queue: Arc<WorkQueue>,
    passes: Arc<Passes>,
    provider: JoinSet<()>,
    control: reqwest::Client,
}

impl Fleet {
    /// An empty fleet, whose VSIs run 5 seconds after their create.
    pub fn new() -> Self {
        let world = World::new();
        world.cloud.configure(|settings| (settings.pending, settings.starting) = (seconds(2), seconds(3)));
        Self::start(Arc::new(world))
    }

    fn start(world: Arc<World>) -> Self {
        let (queue, passes) = (Arc::new(WorkQueue::new(world.clock())), Arc::<Passes>::default());
        let control = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let mut provider = JoinSet::new();
        provider.spawn(provide(world.clone(), queue.clone(), passes.clone()));
        Self { world, queue, passes, provider, control }
    }

    /// A fleet whose VSIs all run, with no call counted yet.
    pub async fn provisioned(size: usize) -> Self {
        let fleet = Self::new();
        fleet.add_workers(size);
        fleet.run_until_all(Phase::Provisioned).await;
        fleet.take_calls();
        fleet
    }

    /// A fleet that has joined, with no call and no write counted yet.
    pub async fn settled(size: usize) -> Self {
        let fleet = Self::provisioned(size).await;
        fleet.machines().await.iter().for_each(|machine| fleet.link(machine.name()));
        fleet.run_until_all(Phase::Running).await;
        fleet.take_calls();
        fleet.take_writes();
        fleet
    }

    /// Everything in the provider's memory is lost.
    pub async fn restart(mut self) -> Self {
        self.provider.shutdown().await;
        let fleet = Self::start(self.world);
        fleet.machines().await.iter().for_each(|machine| fleet.queue.wake(machine.key(), Priority::Normal));
        fleet
    }

    pub fn add(&self, name: &str) {
        self.world.host.memory.insert(machine(name));
        self.queue.wake(key(name), Priority::Normal);
    }

    pub fn add_workers(&self, count: usize) {
        (0..count).for_each(|index| self.add(&format!("worker-{index}")));
    }

    pub fn link(&self, name: &str) {
        assert!(self.world.host.memory.edit(&key(name), |machine| machine.status.node_ref = Some(NodeRef::new(name))));
        self.queue.wake(key(name), Priority::Normal);
    }

    pub fn delete(&self, name: &str) {
        assert!(self.world.host.memory.delete(&key(name)));
        self.queue.wake(key(name), Priority::Urgent);
    }

    pub async fn machines(&self) -> Vec<Arc<Machine>> {
        self.world.host.machines().await.unwrap()
    }

    /// The cloud calls since this was last asked: all of them, and those of each route that is given.
    pub fn take_calls_of<const N: usize>(&self, routes: [Route; N]) -> (usize, [usize; N]) {
        let counts = (self.world.cloud.counts().total, routes.map(|route| self.world.cloud.count(route)));
        self.world.cloud.reset_calls();
        counts
    }

    pub fn take_calls(&self) -> usize {
        self.take_calls_of([]).0
    }

    pub fn take_writes(&self) -> usize {
        std::mem::take(&mut self.world.host.script.lock().writes).len()
    }

    pub async fn advance(&self, duration: Duration) {
        let end = self.world.now() + duration;
        self.run_until(|_| self.world.now() >= end).await;
    }

    pub async fn run_until_all(&self, phase: Phase) {
        self.run_until(|machines| machines.iter().all(|machine| machine.status.phase == Some(phase))).await;
    }

    /// Time passes only between passes, so no count depends on how fast the test runs.
    ///
    /// Under a rate limit passes wait for the clock. Then it moves in small steps, each after a round trip to the mock,
    /// so that it cannot run away from a mock that is short of CPU.
    pub async fn run_until(&self, done: impl Fn(&[Arc<Machine>]) -> bool) {
        let limit = self.world.now() + minutes(20);
        loop {
            let is_paced = self.world.cloud.settings().rate_limit.is_some();
            if is_paced {
                self.control.get(format!("{}/clock", self.world.cloud.info().control)).send().await.unwrap();
            } else {
                self.finish_due_passes().await;
            }
            if done(&self.machines().await) {
                return;
            }
            assert!(self.world.now() < limit, "it has not happened in 20 minutes");
            self.world.skip(if is_paced { PACED_STEP } else { STEP });
        }
    }

    async fn finish_due_passes(&self) {
        loop {
            let ended = self.passes.ended.load(Relaxed);
            // The queue gets a turn in which to begin whatever is due.
            yield_now().await;
            if self.passes.begun.load(Relaxed) == ended {
                return;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

async fn provide(world: Arc<World>, queue: Arc<WorkQueue>, passes: Arc<Passes>) {
    let cloud = IbmCloud::new(world.clock()).unwrap().jitter_seed(1);
    let engine = Engine::new(Arc::new(cloud), world.clock(), world.engine().options().clone());
    let (host, engine, passes) = (&world.host, &engine, &passes);
    let pass = move |key| async move {
        let Some(machine) = host.memory.get(&key) else { return Default::default() };
        passes.begun.fetch_add(1, Relaxed);
        let outcome = engine.reconcile(host, &machine).await;
        passes.ended.fetch_add(1, Relaxed);
        outcome
    };
    queue.run(WORKERS, pass).await;
}
