//! Output that cannot block its writer. A loop must go on, and obey signals, while nobody reads what it prints.
//!
//! `tracing-appender` does not do here: its guard prints when its queue is full, and so hangs on the same pipe.

use std::collections::VecDeque;
use std::sync::Once;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(crate) static OUT: Spool = Spool::new("standard output");
pub(crate) static ERR: Spool = Spool::new("standard error");

/// A few megabytes, and enough for all that a thousand new Machines print.
const CAPACITY: usize = 10_000;
/// A caller waits this long for its line, which keeps the two streams in order for as long as they are read.
const ORDER_WAIT: Duration = Duration::from_millis(20);
/// How long the end of the process waits for a reader that takes nothing.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it waits in all, after a signal.
const HURRIED_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

type Print = Box<dyn FnOnce() + Send>;

/// A bounded queue of lines for one stream, and the thread that prints them.
pub(crate) struct Spool {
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
    is_hurried: bool,
}

impl Spool {
    const fn new(name: &'static str) -> Self {
        let queue = Queue { waiting: VecDeque::new(), unprinted: 0, dropped: 0, is_hurried: false };
        Self { name, printer: Once::new(), queue: Mutex::new(queue), changed: Condvar::new() }
    }

    /// Has `print` run on the stream's thread. If the queue is full, its oldest line is dropped.
    pub(crate) fn send(&'static self, print: impl FnOnce() + Send + 'static) {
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
            self.changed.wait_while_for(&mut queue, |queue| queue.unprinted > 0, ORDER_WAIT);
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

    /// Waits until all is printed, or nothing has been for `timeout`. Returns how many lines are lost.
    fn drain(&self, timeout: Duration) -> usize {
        let mut queue = self.queue.lock();
        while queue.unprinted > 0 {
            if queue.is_hurried {
                self.changed.wait_while_for(&mut queue, |queue| queue.unprinted > 0, HURRIED_FLUSH_TIMEOUT);
                break;
            }
            if self.changed.wait_for(&mut queue, timeout).timed_out() {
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
        spool.queue.lock().is_hurried = true;
        spool.changed.notify_all();
    }
}

/// Blocks until the readers have taken all lines, or are given up. It is the last thing that a process does.
pub fn flush() {
    OUT.report_loss(OUT.drain(FLUSH_TIMEOUT));
    ERR.drain(FLUSH_TIMEOUT);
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
