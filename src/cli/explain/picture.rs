//! Draws a Machine's life against the clocks that run out on it.

use ibmcloud_provider::Time;

use super::text::relative;
use crate::diagnose::explain::{Clock, Milestone, Owner};
use crate::output::clean;

const WIDTH: usize = 40;

/// Maps times to columns.
struct Axis {
    start: Time,
    end: Time,
}

impl Axis {
    /// `None` beyond the right edge.
    fn column(&self, time: Time) -> Option<usize> {
        let share = (time - self.start).as_seconds_f64() / (self.end - self.start).as_seconds_f64().max(1.0);
        // The last two columns are for the arrow of a clock that runs on.
        (time <= self.end).then(|| (share.max(0.0) * (WIDTH - 3) as f64).round() as usize)
    }
}

pub(super) fn owner(owner: Owner) -> &'static str {
    match owner {
        Owner::BootDeadline => "boot deadline",
        Owner::GoProvider => "Go provider",
        Owner::HealthCheck => "health check",
        Owner::Autoscaler => "autoscaler",
        Owner::Approver => "approver",
    }
}

/// The lines of the picture. There are none without a clock.
pub(super) fn draw(milestones: &[(Time, Milestone)], clocks: &[Clock], now: Time) -> Vec<String> {
    let times = milestones.iter().map(|(time, _)| *time).chain(clocks.iter().map(|clock| clock.from));
    let Some(start) = times.clone().chain([now]).min().filter(|_| !clocks.is_empty()) else { return Vec::new() };
    // The approver's two hours would squeeze the others into a few columns.
    let ends = clocks.iter().filter(|clock| clock.name != Owner::Approver || clocks.len() == 1).map(|it| it.until);
    let axis = Axis { start, end: times.chain(ends).fold(now, Time::max) };
    let present = axis.column(now).unwrap_or_default();

    let row = |label: &str, cells: &[char], text: &str| {
        format!("{label:15}{}  {text}", String::from_iter(cells)).trim_end().to_owned()
    };
    let mut life = [' '; WIDTH];
    life[..present].fill('-');
    life[present] = '|';
    let mut legend = Vec::new();
    for (time, milestone) in milestones {
        let (mark, meaning) = match milestone {
            Milestone::MachineCreated => ('M', "M Machine created"),
            Milestone::VsiCreated => ('V', "V VSI created"),
            Milestone::SignOfBoot => ('B', "B sign of boot"),
        };
        // Marks that share a column stand side by side.
        let mut free = life.iter_mut().skip(axis.column(*time).unwrap_or_default()).filter(|it| !it.is_alphabetic());
        free.next().into_iter().for_each(|cell| *cell = mark);
        legend.extend((!legend.contains(&meaning)).then_some(meaning));
    }
    let mut lines = vec![format!("{:1$}now", "", 14 + present), row("Machine", &life, &legend.join(", "))];
    for clock in clocks {
        let (mut bar, until) = ([' '; WIDTH], axis.column(clock.until));
        let last = until.unwrap_or(WIDTH - 1);
        bar[axis.column(clock.from).unwrap_or_default().min(last)..last].fill('=');
        bar[present] = '|';
        bar[last] = if until.is_some() { 'X' } else { '>' };
        let text = format!("{:>8}  {}", relative(clock.until, now), clean(&clock.message));
        lines.push(row(owner(clock.name), &bar, &text));
    }
    lines
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    fn at(minute: i64) -> Time {
        "2027-01-01T03:00:00Z".parse::<Time>().unwrap() + TimeDelta::minutes(minute)
    }

    fn clock(name: Owner, from: i64, until: i64) -> Clock {
        Clock { name, from: at(from), until: at(until), message: "Ends.".into() }
    }

    #[test]
    fn each_clock_ends_in_its_column_and_a_far_one_runs_off_the_edge() {
        let milestones =
            [(at(0), Milestone::MachineCreated), (at(0), Milestone::VsiCreated), (at(7), Milestone::SignOfBoot)];
        let clocks =
            [clock(Owner::HealthCheck, 2, 12), clock(Owner::Autoscaler, 0, 37), clock(Owner::Approver, 0, 120)];
        let expected = [
            "                                  now",
            "Machine        MV-----B------------|                     M Machine created, V VSI created, B sign of boot",
            "health check     ==========X       |                       8m ago  Ends.",
            "autoscaler     ====================|================X      in 17m  Ends.",
            "approver       ====================|==================>   in 100m  Ends.",
        ];
        assert_eq!(draw(&milestones, &clocks, at(20)), expected);
    }

    #[test]
    fn times_in_any_order_fit_the_picture() {
        let minutes = [-1_000_000_000, -5, 0, 5, 1_000_000_000];
        for (from, until, now) in
            minutes.into_iter().flat_map(|a| minutes.into_iter().flat_map(move |b| minutes.map(|c| (a, b, c))))
        {
            let clocks = [clock(Owner::GoProvider, from, until), clock(Owner::Approver, until, from)];
            let lines = draw(&[(at(0), Milestone::MachineCreated)], &clocks, at(now));
            assert!(lines[2].contains('X') && lines[1].contains('M'), "{lines:#?}");
        }
    }
}
