//! Putting off something that waits for the GPU, for twice as long each time.

use std::time::{Duration, Instant};

/// When it was last put off, and for how long.
#[derive(Default)]
pub struct Backoff(Option<(Instant, Duration)>);

impl Backoff {
    pub fn is_over(&self) -> bool {
        self.0.is_none_or(|(since, pause)| since.elapsed() > pause)
    }

    pub fn extend(&mut self, least: Duration) {
        let doubled = self.0.map_or(least, |(_, pause)| pause.saturating_mul(2));
        self.0 = Some((Instant::now(), doubled.max(least)));
    }
}
