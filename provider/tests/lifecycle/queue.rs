//! The work queue, on tokio's paused clock.

use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::lifecycle::{Outcome, Priority, WorkQueue};
use ibmcloud_provider::testkit::ScaledClock;
use ibmcloud_provider::{Clock, Time};
use parking_lot::Mutex;

use crate::world::{key, seconds};

/// Runs passes of 10 seconds for 100 seconds, and returns when each began. A Machine called `timer` asks again after 30.
async fn starts(workers: usize, wakes: &[(u64, &str, Priority)]) -> Vec<(i64, String)> {
    let clock = Arc::new(ScaledClock::new(Time::UNIX_EPOCH, 1));
    let (queue, starts) = (WorkQueue::new(clock.clone()), Mutex::new(Vec::new()));
    let passes = queue.run(workers, async |key| {
        starts.lock().push((clock.now().timestamp(), key.name.clone()));
        clock.sleep(seconds(10)).await;
        let mut outcome = Outcome::default();
        outcome.again = key.name.ends_with("timer").then(|| clock.now() + seconds(30));
        outcome.priority = if key.name.starts_with("urgent") { Urgent } else { Normal };
        outcome
    });
    let script = async {
        for (at, name, priority) in wakes {
            clock.sleep_until(Time::UNIX_EPOCH + Duration::from_secs(*at)).await;
            queue.wake(key(name), *priority);
        }
        clock.sleep_until(Time::UNIX_EPOCH + seconds(100)).await;
    };
    tokio::select! { () = passes => panic!("the queue ended"), () = script => {} }
    starts.lock().clone()
}

fn expect(starts: &[(i64, &str)]) -> Vec<(i64, String)> {
    starts.iter().map(|(at, name)| (*at, name.to_string())).collect()
}

use Priority::{Normal, Urgent};

#[tokio::test(start_paused = true)]
async fn wakes_during_a_pass_make_one_more_pass_after_it() {
    assert_eq!(
        starts(4, &[(0, "a", Normal), (1, "a", Normal), (2, "a", Urgent)]).await,
        expect(&[(0, "a"), (10, "a")])
    );
}

#[tokio::test(start_paused = true)]
async fn a_wake_takes_the_place_of_a_later_timer() {
    let wakes = [(0, "timer", Normal), (15, "timer", Normal)];
    assert_eq!(starts(1, &wakes).await, expect(&[(0, "timer"), (15, "timer"), (55, "timer"), (95, "timer")]));
}

#[tokio::test(start_paused = true)]
async fn an_urgent_pass_overtakes_those_that_wait() {
    let wakes = [(0, "a", Normal), (1, "b", Normal), (2, "c", Normal), (3, "c", Urgent)];
    assert_eq!(starts(1, &wakes).await, expect(&[(0, "a"), (10, "c"), (20, "b")]));
}

#[tokio::test(start_paused = true)]
async fn a_quarter_of_the_workers_is_kept_for_urgent_passes() {
    let normal = ["a", "b", "c", "d"].map(|name| (0, name, Normal));
    let wakes = [&normal[..], &[(1, "x", Urgent), (2, "y", Urgent)]].concat();
    assert_eq!(starts(4, &wakes).await, expect(&[(0, "a"), (0, "b"), (0, "c"), (1, "x"), (10, "y"), (10, "d")]));
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_is_not_due_gives_a_wake_no_priority() {
    let wakes = [(0, "urgent-timer", Normal), (10, "a", Normal), (11, "b", Normal), (12, "urgent-timer", Normal)];
    assert_eq!(
        starts(1, &wakes).await[..4],
        expect(&[(0, "urgent-timer"), (10, "a"), (20, "b"), (30, "urgent-timer")])
    );
}
