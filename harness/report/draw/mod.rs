//! Draws charts as SVG and PNG. It knows nothing of runs: it is given points and words.

mod axis;
mod bands;
mod bars;
mod canvas;
mod lines;
mod shares;
mod style;

pub(super) use axis::Axis;
pub(super) use bands::{Band, Bands, Stretch};
pub(super) use bars::{Bar, Bars};
pub(super) use lines::{Absence, Bracket, Curve, Dot, Lines};
pub(super) use shares::{Shares, Split};
pub(super) use style::Look;

use anyhow::{Context, Result};
use resvg::{tiny_skia, usvg};
use std::sync::{Arc, LazyLock};

/// The words around a chart, which let it stand alone in a paper.
#[derive(Debug, Clone)]
pub(super) struct Caption {
    pub title: String,
    /// The GPU, number type and setting.
    pub subject: String,
    /// Present when the figures are not oversub's own.
    pub credit: Option<String>,
    pub notes: Vec<String>,
}

pub(super) struct Picture {
    pub svg: String,
}

impl Picture {
    /// Uses only the fonts compiled in, so that it is the same on every host.
    pub fn png(&self) -> Result<Vec<u8>> {
        static FONTS: LazyLock<Arc<usvg::fontdb::Database>> = LazyLock::new(|| {
            let mut fonts = usvg::fontdb::Database::new();
            for font in [dejavu::sans::regular(), dejavu::sans::bold()] {
                fonts.load_font_source(usvg::fontdb::Source::Binary(Arc::new(font)));
            }
            Arc::new(fonts)
        });
        let options = usvg::Options { fontdb: FONTS.clone(), ..Default::default() };
        let tree = usvg::Tree::from_str(&self.svg, &options)?;
        let size = tree.size().to_int_size();
        let mut pixels = tiny_skia::Pixmap::new(2 * size.width(), 2 * size.height())
            .context("the chart is too large to turn into a PNG")?;
        resvg::render(&tree, tiny_skia::Transform::from_scale(2.0, 2.0), &mut pixels.as_mut());
        Ok(pixels.encode_png()?)
    }
}
