//! Draws charts as SVG and PNG. It knows nothing of runs: it is given points and words.

mod axis;
mod bands;
mod bars;
mod canvas;
mod lines;
pub(super) mod png;
mod shares;
mod style;

pub(super) use axis::Axis;
pub(super) use bands::{Band, Bands, Stretch};
pub(super) use bars::{Bar, Bars};
pub(super) use lines::{Absence, Bracket, Curve, Dot, Lines};
pub(super) use shares::{Shares, Split};
pub(super) use style::Look;

/// The words around a chart, which let it stand alone in a paper.
#[derive(Debug, Clone)]
pub(super) struct Caption {
    pub title: String,
    /// The GPU, number type and setting, a line each.
    pub subject: Vec<String>,
    /// Present when the figures are not oversub's own.
    pub credit: Option<String>,
    pub notes: Vec<String>,
}
