//! Output that cannot block its writer. A loop must go on, and obey signals, while nobody reads what it prints.
//!
//! `tracing-appender` does not do here: its guard prints when its queue is full, and so hangs on the same pipe.

use std::collections::VecDeque;
use std::sync::Once;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Standard output.
pub static OUT: Spool = Spool::new("standard output");
/// Standard error.
pub static ERR: Spool = Spool::new("standard error");

/// A few megabytes, and enough for all that a thousand new Machines print.
const CAPACITY: usize = 10_000;
/// A caller waits this long for its line, which keeps the two streams in order for as long as they are read.
const TURN: Duration = Duration::from_millis(20);
/// How long the end of the process waits for a reader that takes nothing.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long it waits in all, after a signal.
const HURRY: Duration = Duration::from_secs(1);

type Print = Box<dyn FnOnce() + Send>;

/// A bounded queue of lines for one stream, and the thread that prints them.
pub struct Spool {
    name: &'static str,
    printer: Once,
    queue: Mutex<Queue>,
    changed: Condvar,
}

struct Queue {
    waiting: VecDeque<Print>,
    /// Those that wait, and the one that is being printed.
    unprinted: usize,
    dropped: usize,
    in_a_hurry: bool,
}

impl Spool {
    const fn new(name: &'static str) -> Self {
        let queue = Queue { waiting: VecDeque::new(), unprinted: 0, dropped: 0, in_a_hurry: false };
        Self { name, printer: Once::new(), queue: Mutex::new(queue), changed: Condvar::new() }
    }

    /// Has `print` run on the stream's thread. If the queue is full, its oldest line is dropped.
    pub fn send(&'static self, print: impl FnOnce() + Send + 'static) {
        self.printer.call_once(|| drop(std::thread::spawn(|| self.print_all())));
        let mut queue = self.queue.lock();
        queue.waiting.push_back(Box::new(print));
        if queue.waiting.len() > CAPACITY {
            queue.waiting.pop_front();
            queue.dropped += 1;
        } else {
            queue.unprinted += 1;
        }
        self.changed.notify_all();
        if queue.unprinted == 1 {
            self.changed.wait_while_for(&mut queue, |queue| queue.unprinted > 0, TURN);
        }
    }

    fn print_all(&self) {
        let mut queue = self.queue.lock();
        loop {
            self.changed.wait_while(&mut queue, |queue| queue.waiting.is_empty());
            let print = queue.waiting.pop_front();
            // One report for each time that the reader has caught up.
            let dropped = if queue.waiting.is_empty() { std::mem::take(&mut queue.dropped) } else { 0 };
            MutexGuard::unlocked(&mut queue, || {
                print.into_iter().for_each(|print| print());
                self.report_loss(dropped);
            });
            queue.unprinted -= 1;
            self.changed.notify_all();
        }
    }

    /// Waits until all is printed, or nothing has been for `patience`. Returns how many lines are lost.
    fn drain(&self, patience: Duration) -> usize {
        let mut queue = self.queue.lock();
        while queue.unprinted > 0 {
            if queue.in_a_hurry {
                self.changed.wait_while_for(&mut queue, |queue| queue.unprinted > 0, HURRY);
                break;
            }
            if self.changed.wait_for(&mut queue, patience).timed_out() {
                break;
            }
        }
        queue.unprinted + queue.dropped
    }

    fn report_loss(&self, lines: usize) {
        if lines > 0 {
            tracing::error!("{} was not being read; lines dropped: {lines}", self.name);
        }
    }
}

/// Cuts short the wait of [`flush`], because the process has been told to stop.
pub fn hurry() {
    for spool in [&OUT, &ERR] {
        spool.queue.lock().in_a_hurry = true;
        spool.changed.notify_all();
    }
}

/// Blocks until the readers have taken all lines, or are given up. It is the last thing that a process does.
pub fn flush() {
    OUT.report_loss(OUT.drain(PATIENCE));
    ERR.drain(PATIENCE);
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_stream_that_is_not_read_keeps_its_newest_lines_in_order_and_is_given_up_at_the_end() {
        static SPOOL: Spool = Spool::new("test");
        let ((stall, stalled), (resume, resumed), (print, printed)) = (channel(), channel(), channel());
        SPOOL.send(move || {
            stall.send(()).unwrap();
            resumed.recv().unwrap()
        });
        stalled.recv().unwrap();

        for line in 0..CAPACITY + 5 {
            let print = print.clone();
            SPOOL.send(move || print.send(line).unwrap());
        }
        assert_eq!(SPOOL.drain(Duration::ZERO), 1 + CAPACITY + 5);

        resume.send(()).unwrap();
        assert_eq!(SPOOL.drain(Duration::from_secs(120)), 0);
        assert!(printed.try_iter().eq(5..CAPACITY + 5));
    }
}
