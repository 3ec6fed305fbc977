//! Managed memory at and past capacity: what others measured, and what hints change.

use super::curves::{Plot, View};
use super::panels::{Draft, side_by_side};
use super::{caption, single};
use crate::report::draw::{Chart, Tone};
use crate::report::managed::hinted;
use crate::report::section::{self, Section};
use crate::report::text::list;
use itertools::Itertools;
use oversub_advice::record::Source;
use oversub_model::Strategy;

/// Each panel is named for its program, since that and not the GPU is what sets them apart.
pub(super) fn others(sections: &[Section]) -> Option<Chart> {
    let series = section::series(sections).filter(|(gpu, _)| gpu.source == Source::Published);
    let drafts = series.filter_map(|series @ (gpu, findings)| {
        let lines = Plot::new(findings, View::Slowdown, Strategy::ALL)?.lines();
        lines.curves.iter().find(|curve| curve.strategy.is_paged())?;
        let what = findings.key().workload.description();
        let detail = format!("{}, on {}", list([what, findings.data()]), gpu.name);
        Some(Draft { series, title: findings.workload(), detail, lines })
    });
    let subject = "Each panel is another program. They do not compare one GPU with another.";
    let title = "Managed memory past capacity, as others measured it";
    let subject = vec![(Tone::Credit, subject.to_owned())];
    let drafts = drafts.sorted_by_key(|it| !it.series.1.key().workload.is_steady());
    side_by_side(
        Chart::new("managed-published", title, subject, caption::SLOWDOWN),
        drafts.collect(),
    )
}

pub(super) fn hints(sections: &[Section]) -> Option<Chart> {
    let (gpu, findings, point) = hinted(sections)?;
    let mut chart = single::chart(gpu, findings, point, View::Slowdown)?;
    chart.path = "managed-hints".to_owned();
    chart.title = "What hints do for managed memory past capacity".to_owned();
    let hint =
        "managed-host is cudaMemAdvise with the CPU as preferred location, accessed by the GPU.";
    chart.subject.push((Tone::Muted, hint.to_owned()));
    Some(chart)
}
