//! What every chart is drawn with, from the top down: text, markers, axes and hover areas.

use super::axis::Axis;
use super::size::Size;
use super::style::{GRID, Tone, corners, rgb};
use crate::report::text::shortened;
use oversub_model::{Marker, Strategy};
use plotters::coord::Shift;
use plotters::element::{DashedPathElement, Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::ops::Range;
use std::sync::Once;

const MARGIN: i32 = 24;
/// Text is laid out in the first, which is the widest, so it fits in any of the others.
const FONTS: &str = "DejaVu Sans,Verdana,Arial,sans-serif";

pub(super) type Pixel = (i32, i32);

/// A size, weight and colour of text.
#[derive(Clone, Copy)]
pub(super) struct Type(i32, FontStyle, RGBColor);

impl Type {
    pub const TITLE: Self = Self(32, FontStyle::Bold, Tone::Plain.colour());
    pub const STRONG: Self = Self(26, FontStyle::Bold, Tone::Plain.colour());
    pub const LABEL: Self = Self(24, FontStyle::Bold, Tone::Plain.colour());
    pub const BODY: Self = Self(24, FontStyle::Normal, Tone::Plain.colour());
    pub const NOTE: Self = Self(22, FontStyle::Normal, Tone::Muted.colour());

    pub const fn toned(self, tone: Tone) -> Self {
        self.coloured(tone.colour())
    }

    pub const fn coloured(self, colour: RGBColor) -> Self {
        Self(self.0, self.1, colour)
    }

    fn font(self) -> FontDesc<'static> {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            // The fonts are compiled in, and a failure would show as text of no width in the tests.
            let _ =
                plotters::style::register_font(FONTS, FontStyle::Normal, dejavu::sans::regular());
            let _ = plotters::style::register_font(FONTS, FontStyle::Bold, dejavu::sans::bold());
        });
        // plotters divides by 1.24 to get the SVG's size.
        FontDesc::new(FONTS.into(), f64::from(self.0) * 1.24, self.1)
    }

    pub fn width(self, text: &str) -> i32 {
        // plotters measures DejaVu 6% wider than it is drawn. Half of that is kept as slack.
        self.font().box_size(text).map_or(0, |(width, _)| width as i32 * 97 / 100)
    }

    /// As much of the text as fits in `width`.
    pub fn clip(self, text: &str, width: i32) -> String {
        let mut cuts = (1..=120).rev().map(|letters| shortened(text, letters));
        cuts.find(|cut| self.width(cut) <= width).unwrap_or_default()
    }

    /// Breaks text into lines no wider than `width`, at spaces where it can.
    fn wrap(self, text: &str, width: i32) -> Vec<String> {
        let text = shortened(text, 900);
        // Letters differ in width, so the most that a line can hold is searched for.
        let likely = 2 * width / self.0;
        let mut wraps = (1..=likely).rev().map(|letters| textwrap::wrap(&text, letters as usize));
        let fitting = wraps.find(|lines| lines.iter().all(|line| self.width(line) <= width));
        fitting.into_iter().flatten().filter(|line| !line.is_empty()).map(String::from).collect()
    }
}

/// What stands before a name in the legend.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Swatch {
    Marker(Strategy),
    Dashes(Tone),
    /// Its place in the legend, and its colour.
    Block(usize, u32),
}

pub(super) struct Canvas<'a> {
    area: DrawingArea<SVGBackend<'a>, Shift>,
    hovers: Vec<(Range<i32>, Range<i32>, String)>,
    /// The column being drawn in.
    pub across: Range<i32>,
    /// How far down it has been filled.
    pub y: i32,
}

pub(in crate::report) struct Svg {
    pub text: String,
    /// In CSS pixels.
    pub height: i32,
}

/// The SVG of what `draw` draws, at least as tall as `size` asks.
pub(super) fn svg(name: &str, size: Size, draw: impl FnOnce(&mut Canvas)) -> Svg {
    // plotters places everything on whole units, so there are two to a pixel.
    let width = 2 * size.width;
    let mut drawn = String::new();
    let (hovers, y) = {
        let area = SVGBackend::with_string(&mut drawn, (width as u32, 1 << 20)).into_drawing_area();
        let across = MARGIN..width - MARGIN;
        let mut canvas = Canvas { area, hovers: Vec::new(), across, y: MARGIN };
        draw(&mut canvas);
        (canvas.hovers, canvas.y)
    };

    // plotters cannot name a picture or attach hover text, so its outer element is replaced.
    let shapes = drawn.split_once('\n').map_or("", |(_, rest)| rest).trim_end();
    let height = 2 * size.height.unwrap_or(0).max((y + MARGIN) / 2);
    let svg = maud::html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width / 2) height=(height / 2)
            viewBox={ "0 0 " (width) " " (height) } stroke-linejoin="round"
            role="img" aria-label=(shortened(name, 300)) {
            rect width=(width) height=(height) fill="#fff" {}
            "\n" (maud::PreEscaped(shapes.trim_end_matches("</svg>")))
            g class="hover" fill="none" pointer-events="all" {
                @for (across, down, text) in &hovers {
                    rect x=(across.start) y=(down.start) width=(across.len()) height=(down.len()) {
                        title { (text) }
                    }
                    "\n"
                }
            }
        }
        "\n"
    };
    Svg { text: svg.into_string(), height: height / 2 }
}

impl<'a> Canvas<'a> {
    fn draw<'e, E: Drawable<SVGBackend<'a>>>(&self, element: &'e E)
    where
        &'e E: PointCollection<'e, Pixel>,
    {
        // Its only errors are those of writing a file, and this writes to a string.
        let _ = self.area.draw(element);
    }

    /// Text centred on `at` vertically.
    pub fn text(&self, text: &str, at: Pixel, anchor: HPos, kind: Type) {
        let style = kind.font().color(&kind.2).pos(Pos::new(anchor, VPos::Center));
        self.draw(&Text::new(text, (at.0, at.1 + 1), style))
    }

    /// Text on as many lines as it needs.
    pub fn paragraph(&mut self, text: &str, kind: Type) {
        for line in kind.wrap(text, self.across.len() as i32) {
            self.text(&line, (self.across.start, self.y + kind.0 * 7 / 10), HPos::Left, kind);
            self.y += kind.0 * 7 / 5;
        }
    }

    pub fn line(&self, path: impl Into<Vec<Pixel>>, colour: RGBColor, width: u32) {
        self.draw(&PathElement::new(path, colour.stroke_width(width)))
    }

    pub fn dashes(&self, path: impl Into<Vec<Pixel>>, tone: Tone) {
        let dash = if tone == Tone::Alert { 18 } else { 8 };
        self.draw(&DashedPathElement::new(path.into(), dash, 8, tone.colour().stroke_width(3)))
    }

    pub fn fill(&self, across: Range<i32>, down: Range<i32>, colour: impl Color) {
        let corners = [(across.start, down.start), (across.end, down.end)];
        self.draw(&Rectangle::new(corners, colour.filled()))
    }

    pub fn marker(&self, strategy: Strategy, at: Pixel) {
        self.coloured_marker(strategy, at, rgb(strategy.properties().colour))
    }

    pub fn coloured_marker(&self, strategy: Strategy, at: Pixel, colour: RGBColor) {
        let (look, mut corners) = (strategy.properties(), corners(strategy, at));
        if look.marker == Marker::Circle {
            let style = ShapeStyle { filled: !look.hollow, ..colour.stroke_width(3) };
            self.draw(&Circle::new(at, if look.hollow { 10 } else { 8 }, style))
        } else if look.hollow {
            // Going on past the first corner joins it like the others.
            corners.extend_from_within(..2);
            self.line(corners, colour, 3)
        } else {
            self.draw(&Polygon::new(corners, colour))
        }
    }

    /// Entries side by side, on as many lines as they need.
    pub fn legend(&mut self, entries: &[(Swatch, String)]) {
        let mut x = self.across.end;
        for (swatch, name) in entries {
            let width = 54 + Type::BODY.width(name);
            if x + width > self.across.end {
                (x, self.y) = (self.across.start, self.y + 38);
            }
            let y = self.y - 10;
            match *swatch {
                Swatch::Marker(strategy) => self.marker(strategy, (x + 28, y)),
                Swatch::Dashes(tone) => self.dashes([(x, y), (x + 44, y)], tone),
                Swatch::Block(_, hex) => self.fill(x + 16..x + 42, y - 13..y + 13, rgb(hex)),
            }
            self.text(name, (x + 52, y), HPos::Left, Type::BODY);
            x += width + 24;
        }
        self.y += 22;
    }

    /// Grid lines through `down`, then the labels that have room and the title.
    pub fn x_axis(&mut self, axis: &Axis, across: &Range<i32>, down: Range<i32>) {
        let widest = axis.ticks().map(|(_, text)| Type::BODY.width(&text)).max().unwrap_or(0);
        let edges = axis.ticks().flat_map(|(tick, text)| {
            let (x, half) =
                (axis.place(tick, across.start, across.end), Type::BODY.width(&text) / 2);
            [x - half - 5, x + half + 5]
        });
        // Where some must go, they go at even steps.
        let step = if edges.is_sorted() { 0 } else { widest + 10 };
        let mut free_from = i32::MIN;
        for (tick, text) in axis.ticks() {
            let x = axis.place(tick, across.start, across.end);
            self.line([(x, down.start), (x, down.end + 8)], GRID, 2);
            let overhang =
                (x - self.across.end).max(self.across.start - x) + Type::BODY.width(&text) / 2;
            if x >= free_from && overhang < MARGIN {
                self.text(&text, (x, down.end + 24), HPos::Center, Type::BODY);
                free_from = x + step;
            }
        }
        self.line([(across.start, down.end), (across.end, down.end)], Tone::Muted.colour(), 2);
        self.y = down.end + 82;
        let middle = (across.start.midpoint(across.end), self.y - 24);
        self.text(axis.scale.title, middle, HPos::Center, Type::NOTE)
    }

    /// Shows `lines` when the pointer is over an area.
    pub fn hover(&mut self, across: Range<i32>, down: Range<i32>, lines: &[String]) {
        let lines: Vec<_> = lines.iter().map(|line| shortened(line, 200)).collect();
        if !lines.is_empty() && !across.is_empty() {
            self.hovers.push((across, down, lines.join("\n")));
        }
    }
}

#[test]
fn wrapped_text_fits_and_loses_nothing() {
    for text in ["short words go on and on ".repeat(8), "W".repeat(200)] {
        let lines = Type::BODY.wrap(&text, 500);
        assert!(lines.len() > 3 && lines.iter().all(|line| Type::BODY.width(line) <= 500));
        assert_eq!(lines.concat().replace(' ', ""), text.replace(' ', ""));
    }
}
