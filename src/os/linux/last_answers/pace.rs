//! How fast clients are told to close. Each makes a new connection at once, and thousands at the same
//! moment would overflow the queue of the listener, which costs them a second or their request.

use std::time::Instant;

/// The usual length of a listener's queue is 100 or more.
const AT_ONCE: f64 = 100.0;

/// The rate grows from this, so that any number of connections has its turn within seconds.
const FIRST_RATE: f64 = 1500.0;

#[derive(Default)]
pub struct Pace {
    first_at: Option<Instant>,
    count: u32,
}

impl Pace {
    pub fn allows_another(&self, now: Instant) -> bool {
        let seconds = (now - self.first_at.unwrap_or(now)).as_secs_f64();
        f64::from(self.count) < AT_ONCE + FIRST_RATE * seconds * (1.0 + seconds)
    }

    pub fn note_one(&mut self, now: Instant) {
        self.first_at.get_or_insert(now);
        self.count += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn a_hundred_go_at_once_three_thousand_in_a_second_and_a_hundred_thousand_in_eight() {
        let began = Instant::now();
        let mut pace = Pace::default();
        for (seconds, count) in [(0, 100), (1, 3100), (8, 108_100)] {
            let now = began + Duration::from_secs(seconds);
            while pace.allows_another(now) {
                pace.note_one(now);
            }
            assert_eq!(pace.count, count);
        }
    }
}
