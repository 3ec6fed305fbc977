//! Draws charts as SVG and PNG. It knows nothing of runs: it is given points and words.

mod axis;
mod bars;
mod canvas;
mod labels;
mod lines;
pub(super) mod png;
mod size;
mod style;

pub(super) use axis::{Axis, Scale, Spacing};
pub(super) use bars::{Bar, Bars, Fill, Lane};
pub(super) use labels::Label;
pub(super) use lines::{Absence, Bracket, Curve, Dot, Lines};
pub(crate) use size::Size;
pub(super) use style::{LINE_COLOURS, Tone, corners};

use canvas::{Canvas, Svg, Swatch, Type};
use itertools::Itertools;

const PANEL_WIDTH: i32 = 480;
const GUTTER: i32 = 40;

/// Panels under one heading and legend, with the words that let them stand alone in a paper.
#[derive(Default)]
pub(super) struct Chart {
    /// Relative to the page, without an extension.
    pub path: String,
    pub title: String,
    /// The GPU, number type, setting and credit, a line each.
    pub subject: Vec<(Tone, String)>,
    pub panels: Vec<Panel>,
    pub notes: Vec<String>,
    /// Whose figures the panels show.
    pub credits: Vec<String>,
    /// What the panels plot: its lines of `figures.csv`, without their first cell.
    pub points: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub size: Size,
    pub notes: bool,
    pub credits: bool,
}

pub(super) struct Panel {
    pub title: String,
    pub detail: String,
    pub form: Form,
    /// What its figures must not be read without. It is drawn under it, in every layout.
    pub caveat: String,
}

impl Panel {
    pub fn new(title: String, form: Form) -> Self {
        Self { title, detail: String::new(), form, caveat: String::new() }
    }

    pub fn of_lines(lines: Lines) -> Self {
        Self::new(String::new(), Form::Lines(Box::new(lines)))
    }
}

pub(super) enum Form {
    Lines(Box<Lines>),
    Bars(Bars),
}

impl Chart {
    pub fn new(path: &str, title: &str, subject: Vec<(Tone, String)>, note: &str) -> Self {
        let (path, title, notes) = (path.to_owned(), title.to_owned(), vec![note.to_owned()]);
        Self { path, title, subject, notes, ..Self::default() }
    }

    /// Its plots grow or shrink to fill a given height. One that its text cannot fit is exceeded.
    pub fn svg(&self, layout: Layout) -> Svg {
        let Some(wanted) = layout.size.height else { return self.draw(layout, 0) };
        // The height rises with the plots', so the tallest plots that fit are found by bisection.
        let growths = Vec::from_iter(-lines::TALLEST_PLOT..=2 * wanted);
        let fitting = growths.partition_point(|&growth| self.draw(layout, growth).height <= wanted);
        self.draw(layout, growths[fitting.saturating_sub(1)])
    }

    fn draw(&self, layout: Layout, plot_growth: i32) -> Svg {
        let name =
            format!("{}. {}", self.title, self.subject.iter().map(|line| &line.1).join(". "));
        canvas::svg(&name, layout.size, |canvas| {
            canvas.paragraph(&self.title, Type::TITLE);
            for (tone, line) in &self.subject {
                canvas.paragraph(line, Type::BODY.toned(*tone));
            }
            canvas.legend(&self.legend());
            // Panels of curves measure the same thing, so the vertical axis is named once.
            if let Some(Panel { form: Form::Lines(lines), .. }) = self.panels.first() {
                canvas.paragraph(
                    &format!("↑ {}", lines.y.scale.title),
                    Type::BODY.toned(Tone::Muted),
                );
            }
            self.draw_panels(canvas, plot_growth);
            for note in self.notes.iter().filter(|_| layout.notes) {
                canvas.paragraph(note, Type::NOTE);
            }
            for credit in self.credits.iter().filter(|_| layout.credits) {
                canvas.paragraph(credit, Type::NOTE.toned(Tone::Credit));
            }
        })
    }

    fn legend(&self) -> Vec<(Swatch, String)> {
        let entries = self.panels.iter().flat_map(|panel| match &panel.form {
            Form::Lines(lines) => lines.legend(),
            Form::Bars(bars) => bars.legend(),
        });
        entries.sorted().dedup().collect()
    }

    fn draw_panels(&self, canvas: &mut Canvas, plot_growth: i32) {
        let whole = canvas.across.clone();
        let columns = (whole.len() / PANEL_WIDTH as usize).min(self.panels.len()).max(1);
        let step = (whole.len() as i32 + GUTTER) / columns as i32;
        for row in self.panels.chunks(columns) {
            // The plots of a row start level, however its titles wrap.
            let mut in_each_column = |draw: &dyn Fn(&Panel, &mut Canvas)| {
                let (top, mut bottom) = (canvas.y, canvas.y);
                for (panel, left) in row.iter().zip(whole.clone().step_by(step as usize)) {
                    (canvas.across, canvas.y) = (left..left + step - GUTTER, top);
                    draw(panel, canvas);
                    bottom = bottom.max(canvas.y);
                }
                (canvas.across, canvas.y) = (whole.clone(), bottom);
            };
            in_each_column(&|panel, canvas| {
                canvas.paragraph(&panel.title, Type::STRONG);
                canvas.paragraph(&panel.detail, Type::NOTE);
            });
            in_each_column(&|panel, canvas| {
                match &panel.form {
                    Form::Lines(lines) => lines.draw(canvas, plot_growth),
                    Form::Bars(bars) => bars.draw(canvas),
                }
                canvas.paragraph(&panel.caveat, Type::NOTE.toned(Tone::Credit));
            });
            canvas.y += 20;
        }
    }
}
