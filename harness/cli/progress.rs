//! The progress bar, which only a terminal gets.

use super::console;
use crate::sweep::Observer;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use oversub_model::{Case, Oversubscription};
use std::sync::Once;
use std::time::Duration;

/// It is cleared when it is dropped.
pub(super) struct Progress {
    bar: ProgressBar,
    warning: Once,
    sharing: Once,
}

impl Progress {
    pub fn new(message: &'static str) -> Self {
        let style = ProgressStyle::with_template("{elapsed:>4} [{bar:24}] {pos}/{len} {wide_msg}");
        let style = style.expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(500));
        }
        Self { bar: bar.with_message(message), warning: Once::new(), sharing: Once::new() }
    }

    /// Returns false where there is no terminal to show it.
    pub fn show(&self, done: usize, total: usize, message: &str) -> bool {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        self.bar.set_message(message.to_owned());
        !self.bar.is_hidden()
    }
}

impl Observer for Progress {
    fn starting(&self, case: Case, done: usize, total: usize, left: f64) {
        let left = humantime::format_duration(Duration::from_secs(left.ceil() as u64));
        self.show(done, total, &format!("about {left} left: {} {}", case.workload, case.size()));
    }

    fn oversubscribed(&self, warning: Oversubscription) {
        self.warning.call_once(|| self.bar.suspend(|| console::warn(warning)));
    }

    fn sharing(&self) {
        let text =
            "another process is using the GPU, so times may be slow; the rows affected say so";
        self.sharing.call_once(|| self.bar.suspend(|| console::note(text)));
    }
}
