//! Time as the state machines see it. They are told the time, and never read a clock.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant};

/// A machine that is woken later than this after the time it asked for was not running.
const LONGEST_ORDINARY_DELAY: Duration = Duration::from_secs(1);

/// The time of one input.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// How long ago the machine was created, by a clock that never jumps.
    pub monotonic: Duration,
    /// Seconds since the epoch. Only for times that others state: Slurm's, a file's, the history's.
    pub wall: f64,
}

/// A point in a machine's running time, which leaves out the time that its process was stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(Duration);

/// A machine's current time, and when it next has something to do.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    now: Time,
    wall: f64,
    paused_in_total: Duration,
    resumed_at: Time,
    wake_at: Option<Time>,
}

impl Now {
    /// Reads the clocks, for the driver of a machine that was created at `created_at`.
    pub(crate) fn since(created_at: Instant) -> Self {
        Self {
            monotonic: created_at.elapsed(),
            wall: slurmline_core::clock::now(),
        }
    }
}

impl Clock {
    /// Moves on to the next input, and returns for how long the process was stopped before it.
    ///
    /// `scontrol suspend` freezes a whole job and tells no one. The only sign is that we wake late.
    pub fn advance(&mut self, now: Now) -> Duration {
        let mut time = Time(now.monotonic) - self.paused_in_total;
        let mut pause = Duration::ZERO;
        if let Some(wake_at) = self.wake_at.take()
            && time.since(wake_at) > LONGEST_ORDINARY_DELAY
        {
            pause = time.since(wake_at);
            time = wake_at;
        }
        // No two inputs share a time, so comparing times tells which came first.
        self.now = time.max(self.now + Duration::from_nanos(1));
        self.wall = now.wall;
        if !pause.is_zero() {
            self.paused_in_total += pause;
            self.resumed_at = self.now;
        }
        pause
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Now, in seconds since the epoch.
    pub fn wall(&self) -> f64 {
        self.wall
    }

    /// When the latest pause ended.
    pub fn resumed_at(&self) -> Time {
        self.resumed_at
    }

    /// The point that `wall`, in seconds since the epoch, stands for.
    pub fn time_of(&self, wall: f64) -> Time {
        let distance = Duration::try_from_secs_f64((wall - self.wall).abs());
        let distance = distance.unwrap_or(Duration::MAX);
        if wall >= self.wall {
            self.now + distance
        } else {
            self.now - distance
        }
    }

    /// Whether `time` has come. If it has not, the machine will be woken then.
    ///
    /// Testing a deadline and setting its timer are one call, so that neither can be forgotten.
    pub fn is_due(&mut self, time: Time) -> bool {
        if time <= self.now {
            return true;
        }
        self.wake_at(time);
        false
    }

    /// Makes sure that the machine is woken at `time`, or earlier.
    pub fn wake_at(&mut self, time: Time) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Makes sure that the machine is woken within `delay`.
    pub fn wake_within(&mut self, delay: Duration) {
        self.wake_at(self.now + delay);
    }

    /// How long after the latest input the machine needs a tick. `None` if it only awaits inputs.
    pub fn sleep_time(&self) -> Option<Duration> {
        self.wake_at.map(|wake_at| wake_at.since(self.now))
    }
}

impl Time {
    /// How long after `earlier` this is. Zero if it is before it.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Now {
        Now {
            monotonic: Duration::from_secs(seconds),
            wall: 1000.0 + seconds as f64,
        }
    }

    #[test]
    fn the_earliest_deadline_sets_the_timer() {
        let mut clock = Clock::default();
        clock.advance(at(1));
        assert!(clock.is_due(clock.time_of(1000.5)));
        assert!(!clock.is_due(clock.time_of(1009.0)));
        assert!(!clock.is_due(clock.time_of(1004.0)));
        assert_eq!(clock.sleep_time(), Some(Duration::from_secs(3)));
    }

    #[test]
    fn time_stands_still_while_the_process_is_stopped() {
        let mut clock = Clock::default();
        clock.advance(at(1));
        let deadline = clock.now() + Duration::from_secs(10);
        clock.wake_within(Duration::from_secs(1));
        assert_eq!(clock.advance(at(100)), Duration::from_secs(98));
        assert!(!clock.is_due(deadline));
        assert_eq!(clock.advance(at(109)), Duration::ZERO);
        assert!(clock.is_due(deadline));
    }
}
