//! Curves against size, with crossovers above them and what has no figure below them.

use super::axis::Axis;
use super::canvas::{Canvas, Pixel, Swatch, Type};
use super::labels::{self, Label};
use super::style::{GRID, SHADE, Tone, rgb};
use oversub_model::Strategy;
use plotters::style::Color;
use plotters::style::text_anchor::HPos;
use std::ops::Range;

const BRACKET_HEIGHT: i32 = 54;
const SHORTEST_PLOT: i32 = 160;
pub(super) const TALLEST_PLOT: i32 = 680;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::report) struct Dot {
    pub x: f64,
    pub y: f64,
    pub spread: Option<(f64, f64)>,
    /// Which case of its line it shows, as the caller numbers them. `None` where a line is cut off between two.
    pub case: Option<u64>,
}

impl Dot {
    /// What an axis must hold of it. One wild interval must not flatten the chart.
    pub fn reach(&self) -> [f64; 2] {
        let (a, b) = self.spread.unwrap_or((self.y, self.y));
        [a, b].map(|end| end.max(self.y / 1.5).min(self.y * 1.5))
    }
}

pub(in crate::report) struct Curve {
    pub strategy: Strategy,
    /// Dots are joined within a segment, never between two.
    pub segments: Vec<Vec<Dot>>,
    pub colour: u32,
    /// With one, it is named at its end and not in the legend.
    pub label: Option<Label>,
}

impl Curve {
    pub fn dots(&self) -> impl Iterator<Item = &Dot> + Clone {
        self.segments.iter().flatten()
    }
}

pub(in crate::report) struct Bracket {
    pub from: f64,
    pub to: f64,
    pub label: String,
    /// Whether the fastest strategy changes here.
    pub decisive: bool,
}

/// The places where some strategies have no figure, for one reason.
pub(in crate::report) struct Absence {
    pub label: String,
    pub places: Vec<f64>,
    /// Whether it was tried and did not work, as opposed to not measured.
    pub failed: bool,
    /// Whether it is only that memory which must fit did not.
    pub expected: bool,
}

pub(in crate::report) struct Lines {
    pub x: Axis,
    pub y: Axis,
    pub curves: Vec<Curve>,
    /// The best that the hardware allows, and whether that is a floor or a ceiling.
    pub limit: (Vec<Vec<Dot>>, &'static str),
    /// Where memory runs out, and the line's name.
    pub capacity: Option<(f64, String)>,
    pub brackets: Vec<Bracket>,
    pub absences: Vec<Absence>,
    /// The exact values at each place, from left to right.
    pub readings: Vec<(f64, Vec<String>)>,
}

impl Lines {
    pub(super) fn legend(&self) -> Vec<(Swatch, String)> {
        let marker = |curve: &Curve| (Swatch::Marker(curve.strategy), curve.strategy.to_string());
        let limit = self.limit.0.first().map(|_| {
            (Swatch::Dashes(Tone::Muted), format!("{}: the hardware's limit", self.limit.1))
        });
        let capacity = self.capacity.clone().map(|(_, name)| (Swatch::Dashes(Tone::Alert), name));
        let unlabelled = self.curves.iter().filter(|curve| curve.label.is_none());
        unlabelled.map(marker).chain(limit).chain(capacity).collect()
    }

    pub(super) fn draw(&self, canvas: &mut Canvas, growth: i32) {
        let widest = self.y.ticks().map(|(_, label)| Type::BODY.width(&label)).max();
        let width = canvas.across.len() as i32;
        let for_labels = labels::room(self.curves.iter().flat_map(|it| &it.label), width);
        let across =
            canvas.across.start + widest.unwrap_or(0) + 14..canvas.across.end - for_labels.0;
        let x = |value| self.x.place(value, across.start, across.end);
        self.draw_brackets(canvas, x);
        let height = (width / 2).clamp(340, TALLEST_PLOT) + growth;
        let down = canvas.y + 12..canvas.y + height.max(SHORTEST_PLOT).max(for_labels.1);
        let y = |value| self.y.place(value, down.end, down.start);
        for Bracket { from, to, .. } in self.brackets.iter().filter(|bracket| bracket.decisive) {
            canvas.fill(x(*from)..x(*to) + 1, down.clone(), Tone::Muted.colour().mix(0.11));
        }
        let mut free_from = i32::MAX;
        for (tick, label) in self.y.ticks() {
            canvas.line([(across.start - 8, y(tick)), (across.end, y(tick))], GRID, 2);
            if y(tick) <= free_from {
                canvas.text(&label, (across.start - 12, y(tick)), HPos::Right, Type::BODY);
                free_from = y(tick) - 26;
            }
        }
        canvas.x_axis(&self.x, &across, down.clone());
        if let Some((capacity, _)) = self.capacity {
            canvas.dashes([(x(capacity), down.start), (x(capacity), down.end)], Tone::Alert);
        }
        self.draw_data(canvas, x, y);
        let ends = self.curves.iter().filter_map(|Curve { label, colour, segments, .. }| {
            let last = segments.last()?.last()?;
            Some((label.as_ref()?, *colour, (x(last.x), y(last.y))))
        });
        labels::draw(canvas, ends.collect(), across.end, down.start + 4..down.end - 24);
        self.absences.iter().for_each(|absence| absence.draw(canvas, x));

        // One hover area a size, since markers that overlap could not be pointed at one by one.
        let mut left = across.start;
        for (index, (place, lines)) in self.readings.iter().enumerate() {
            let next = self.readings.get(index + 1);
            let right = next.map_or(across.end, |(next, _)| x(*place).midpoint(x(*next)));
            canvas.hover(left..right, down.start..canvas.y, lines);
            left = right;
        }
    }

    /// Puts each bracket in the lowest row where neither it nor its label touches another.
    fn draw_brackets(&self, canvas: &mut Canvas, x: impl Fn(f64) -> i32) {
        let mut placed: Vec<(i32, Range<i32>, i32)> = Vec::new();
        let room = canvas.across.len() as i32;
        let labels: Vec<_> =
            self.brackets.iter().map(|it| Type::NOTE.clip(&it.label, room)).collect();
        for (Bracket { from, to, .. }, label) in self.brackets.iter().zip(&labels) {
            let (from, to, width) = (x(*from), x(*to), Type::NOTE.width(label));
            let left =
                ((from + to - width) / 2).min(canvas.across.end - width).max(canvas.across.start);
            let span = left.min(from) - 12..(left + width).max(to) + 12;
            let clashes = |row: i32| {
                let mut others = placed.iter().filter(|other| other.0 == row);
                others.any(|(_, other, _)| other.start < span.end && span.start < other.end)
            };
            placed.push(((0..).find(|row| !clashes(*row)).unwrap_or(0), span, left));
        }
        canvas.y += placed.iter().map(|(row, ..)| row + 1).max().unwrap_or(0) * BRACKET_HEIGHT;
        for ((bracket, label), (row, _, left)) in self.brackets.iter().zip(labels).zip(placed) {
            let (from, to, y) =
                (x(bracket.from), x(bracket.to), canvas.y - row * BRACKET_HEIGHT - 4);
            let tone = if bracket.decisive { Tone::Plain } else { Tone::Muted };
            canvas.line([(from, y + 10), (from, y), (to, y), (to, y + 10)], tone.colour(), 2);
            canvas.text(&label, (left, y - 19), HPos::Left, Type::NOTE.toned(tone));
        }
    }

    fn draw_data(&self, canvas: &Canvas, x: impl Fn(f64) -> i32, y: impl Fn(f64) -> i32) {
        let path =
            |dots: &[Dot]| dots.iter().map(|dot| (x(dot.x), y(dot.y))).collect::<Vec<Pixel>>();
        for segment in &self.limit.0 {
            match path(segment)[..] {
                [(x, y)] => canvas.dashes([(x - 20, y), (x + 20, y)], Tone::Muted),
                ref path => canvas.dashes(path, Tone::Muted),
            }
        }
        for Curve { strategy, segments, colour, label } in &self.curves {
            let (colour, width) = (rgb(*colour), if label.is_some() { 5 } else { 3 });
            segments.iter().for_each(|segment| canvas.line(path(segment), colour, width));
            for dot in segments.iter().flatten() {
                let (ends, x, y) = (dot.spread.map(|(a, b)| (y(a), y(b))), x(dot.x), y(dot.y));
                // A whisker inside the marker would only blur its shape.
                if let Some((a, b)) = ends.filter(|(a, b)| (a - y).abs().max((b - y).abs()) > 9) {
                    let whisker = [(x - 7, a), (x + 7, a), (x, a), (x, b), (x - 7, b), (x + 7, b)];
                    canvas.line(whisker, colour, 2);
                }
                // Where lines are told apart by their labels, they all take the plainest marker.
                let marker = if label.is_some() { Strategy::Device } else { *strategy };
                canvas.coloured_marker(marker, (x, y), colour);
            }
        }
    }
}

impl Absence {
    /// A strip of marks, with the label beside them where there is room and otherwise under them.
    fn draw(&self, canvas: &mut Canvas, x: impl Fn(f64) -> i32) {
        let (tone, y) = (if self.failed { Tone::Alert } else { Tone::Muted }, canvas.y + 16);
        canvas.fill(canvas.across.clone(), y - 16..y + 16, SHADE);
        let cross = [(-7, -7), (7, 7), (0, 0), (-7, 7), (7, -7)];
        for x in self.places.iter().map(|place| x(*place)) {
            let mark = cross.map(|(right, down)| (x + right, y + down * i32::from(self.failed)));
            canvas.line(mark, tone.colour(), 3);
        }
        let label_end = canvas.across.start + Type::NOTE.width(&self.label) + 20;
        if self.places.iter().any(|place| x(*place) < label_end) {
            canvas.y += 32;
        }
        canvas.paragraph(&self.label, Type::NOTE.toned(tone));
        canvas.y += 8;
    }
}
