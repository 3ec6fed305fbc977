//! Names at the ends of lines, in place of a legend.

use super::canvas::{Canvas, Pixel, Type};
use super::style::rgb;
use plotters::style::text_anchor::HPos;
use std::ops::Range;

/// From the end of the plot to the text.
const LEADER: i32 = 36;
const HEIGHT: i32 = 60;

pub(in crate::report) struct Label {
    pub name: String,
    /// Wordings for the line under the name. The first that fits is used.
    pub details: Vec<String>,
}

impl Label {
    /// Its two lines, for a plot and labels that are `width` wide together.
    fn lines(&self, width: i32) -> [String; 2] {
        let room = width * 2 / 5 - LEADER;
        let detail = self.details.iter().find(|it| Type::NOTE.width(it) <= room);
        let detail = detail.or(self.details.last()).map(|it| Type::NOTE.clip(it, room));
        [Type::LABEL.clip(&self.name, room), detail.unwrap_or_default()]
    }
}

/// The width and height that these labels need beside a plot.
pub(super) fn room<'l>(labels: impl Iterator<Item = &'l Label>, width: i32) -> (i32, i32) {
    labels.map(|label| label.lines(width)).fold((0, 0), |(widest, height), [name, detail]| {
        let own = LEADER + Type::LABEL.width(&name).max(Type::NOTE.width(&detail));
        (widest.max(own), height + HEIGHT)
    })
}

/// Each label comes with its line's colour and last point. `right` is where the plot ends.
pub(super) fn draw(
    canvas: &Canvas,
    mut labels: Vec<(&Label, u32, Pixel)>,
    right: i32,
    down: Range<i32>,
) {
    labels.sort_by_key(|(.., (_, y))| *y);
    let heights = spread(labels.iter().map(|(.., (_, y))| *y).collect(), down);
    for ((label, colour, (x, y)), height) in labels.into_iter().zip(heights) {
        let [name, detail] = label.lines(canvas.across.len() as i32);
        // A long leader would read as more of the line, so one that stops short is named there.
        let left = LEADER + if right - x > 2 * LEADER { x } else { right };
        canvas.line([(x + 14, y), (left - 8, height)], rgb(colour), 1);
        canvas.text(&name, (left, height), HPos::Left, Type::LABEL.coloured(rgb(colour)));
        canvas.text(&detail, (left, height + 26), HPos::Left, Type::NOTE);
    }
}

/// Moves sorted heights apart until no labels overlap.
fn spread(mut heights: Vec<i32>, down: Range<i32>) -> Vec<i32> {
    let mut least = down.start;
    for height in &mut heights {
        *height = least.max(*height);
        least = *height + HEIGHT;
    }
    let mut most = down.end;
    for height in heights.iter_mut().rev() {
        *height = most.min(*height);
        most = *height - HEIGHT;
    }
    heights
}

#[test]
fn labels_of_lines_that_end_together_stay_apart_and_beside_the_plot() {
    assert_eq!(spread(vec![10, 10, 20, 395, 400], 0..400), [10, 70, 130, 340, 400]);
}
