//! Several series side by side, each in a panel, on shared axes.

use super::caption;
use crate::report::draw::{Chart, Lines, Panel, Spacing};
use crate::report::findings::Findings;
use crate::report::outcome::caveat;
use crate::report::section::Section;

const MOST_PANELS: usize = 12;

/// A panel whose axes are not yet shared.
pub(super) struct Draft<'s, 'a> {
    pub series: (&'s Section<'a>, &'s Findings<'a>),
    pub title: String,
    pub detail: String,
    pub lines: Lines,
}

pub(super) fn side_by_side(mut chart: Chart, mut drafts: Vec<Draft>) -> Option<Chart> {
    let left_out = drafts.split_off(drafts.len().min(MOST_PANELS)).len();
    let axes = drafts.iter().map(|draft| (draft.lines.x.clone(), draft.lines.y.clone()));
    let (x, y) = axes.reduce(|(x, y), (more_x, more_y)| (x.and(&more_x), y.and(&more_y)))?;
    chart.notes.extend(caption::not_drawn(left_out, "panel"));
    chart.credits = caption::credits(drafts.iter().map(|draft| draft.series.1));
    for Draft { series: series @ (_, findings), title, detail, lines } in drafts {
        let capacity = lines.capacity.as_ref().map(|(at, _)| (*at, "capacity".to_owned()));
        // One strategy's re-reading would flatten every other panel on a linear axis.
        let y = if y.scale.spacing == Spacing::FromZero { lines.y.clone() } else { y.clone() };
        let lines = Lines { x: x.clone(), y, capacity, brackets: Vec::new(), ..lines };
        let caveat = caveat(&findings.series.runs).unwrap_or_default();
        chart.add_series(Panel { title, detail, caveat, ..Panel::of_lines(lines) }, &[series]);
    }
    Some(chart)
}
