//! Adding a panel to a chart, with its rows of `figures.csv`. Both come from the same dots and
//! bars, so they cannot differ.

use crate::report::draw::{Chart, Dot, Fill, Form, Panel};
use crate::report::findings::Findings;
use crate::report::section::Section;
use crate::report::tables::{self, merged};
use itertools::Itertools;
use oversub_model::{Status, Strategy};
use serde_json::{Value, json};

/// Traffic is counted in a warm pass, whichever time the series is charted by.
pub(super) fn is_traffic(panel: &Panel) -> bool {
    matches!(&panel.form, Form::Lines(lines) if lines.y.scale.name == super::scales::LINK.name)
}

impl Chart {
    /// `series` holds the one that the panel shows, or one for each of its lines or lanes.
    pub(super) fn add_series(&mut self, panel: Panel, series: &[(&Section, &Findings)]) {
        let is_traffic = is_traffic(&panel);
        self.add(panel, |line, strategy, n| {
            let (gpu, findings) = series[line % series.len()];
            let point = findings.series.point(n)?;
            let cell = strategy.map_or(point.cells.values().next(), |it| point.cells.get(&it))?;
            let runs = cell.origins.iter().map(|(run, _)| *run).collect_vec();
            let ran = cell.origins.iter().filter(|(_, row)| row.status == Status::Ok);
            let is_warm = is_traffic || findings.is_warm();
            let samples =
                ran.map(|(_, row)| if is_warm { row.steady_samples } else { row.samples });
            let (data, samples) =
                (if is_warm { "warm" } else { "cold" }, samples.sum::<Option<u64>>());
            let own =
                json!({"data": data, "samples": strategy.and(samples), "ratio": point.ratio()});
            Some(merged([tables::case(gpu, &runs, cell.row), own]))
        })
    }

    /// `describe` gets the index of a line or lane, its strategy unless it is the hardware's
    /// limit, and the case that a dot or bar names.
    pub(super) fn add(
        &mut self,
        panel: Panel,
        describe: impl Fn(usize, Option<Strategy>, u64) -> Option<Value>,
    ) {
        let mut points = Vec::new();
        // A line is a strategy, or else the name of a limit.
        let mut record = |index, line: Result<_, &str>, part, axes: [&str; 2], dot: Dot| {
            let Some(mut case) = dot.case.and_then(|it| describe(index, line.ok(), it)) else {
                return;
            };
            if let Err(limit) = line {
                case["strategy"] = limit.into();
            }
            let (low, high) = dot.spread.map(|(a, b)| (a.min(b), a.max(b))).unzip();
            let plotted = json!({
                "panel": self.panels.len() + 1, "part": part, "x_axis": axes[0], "x": dot.x,
                "y_axis": axes[1], "y": dot.y, "low": low, "high": high,
            });
            points.push(merged([case, plotted]));
        };
        match &panel.form {
            Form::Lines(lines) => {
                let axes = [lines.x.scale.name, lines.y.scale.name];
                for (index, curve) in lines.curves.iter().enumerate() {
                    for dot in curve.dots() {
                        record(index, Ok(curve.strategy), "", axes, *dot);
                    }
                }
                for dot in lines.limit.0.iter().flatten() {
                    record(0, Err(lines.limit.1), "", axes, *dot);
                }
            }
            Form::Bars(bars) => {
                let axes = ["bytes", bars.axis.scale.name];
                let all = bars.lanes.iter().enumerate();
                let all = all.flat_map(|(index, lane)| lane.bars.iter().map(move |it| (index, it)));
                for (order, (index, bar)) in all.enumerate() {
                    let dot =
                        |y, spread| Dot { x: bar.bytes as f64, y, spread, case: Some(bar.case) };
                    let (part, own_axes, own) = match bar.fill {
                        Fill::Strategy(spread) => ("", axes, dot(bar.to, spread)),
                        Fill::Part(_, part) => (part, axes, dot(bar.to - bar.from, None)),
                        Fill::Winner(_) => {
                            ("", ["from_n", "to_n"], Dot { x: bar.from, ..dot(bar.to, None) })
                        }
                    };
                    record(index, Ok(bar.strategy), part, own_axes, own);
                    if let Some((limit, name, _)) = bars.limit.as_ref().filter(|_| order == 0) {
                        record(index, Err(name), "", axes, dot(*limit, None));
                    }
                }
            }
        }
        self.points.extend(tables::points(points));
        self.panels.push(panel);
    }
}
