//! A few lines against the ratio to capacity, each named at its end.

use super::scales;
use crate::report::draw::{Axis, Curve, Dot, Lines, Scale};
use crate::report::text::significant;
use itertools::Itertools;

/// Each curve comes with the name that hovering gives it. `words` puts a figure into words there,
/// and the horizontal axis also holds `ratios`.
pub(super) fn lines(
    named: Vec<(String, Curve)>,
    up: Scale,
    words: impl Fn(f64) -> String,
    ratios: impl IntoIterator<Item = f64>,
) -> Lines {
    let dots = named.iter().flat_map(|(name, curve)| curve.dots().map(move |dot| (name, dot)));
    let dots = dots.sorted_by(|a, b| a.1.x.total_cmp(&b.1.x)).collect_vec();
    // Ratios that are nearly the same share a hover area.
    let readings = dots.chunk_by(|a, b| b.1.x < 1.025 * a.1.x).map(|near| {
        let line = |(name, dot): &(_, &Dot)| {
            format!("{name}: {} at {}× capacity", words(dot.y), significant(dot.x, 3))
        };
        (near[0].1.x, near.iter().map(line).collect())
    });
    let x = Axis::new(scales::RATIO, dots.iter().map(|(_, dot)| dot.x).chain(ratios));
    let x = x.ticked_at(&[1.0, 1.1, 1.25, 1.5, 2.0]);
    let (y, readings) =
        (Axis::new(up, dots.iter().flat_map(|(_, dot)| dot.reach())), readings.collect());
    let curves = named.into_iter().map(|(_, curve)| curve).collect();
    let (limit, capacity, brackets, absences) = Default::default();
    Lines { x, y, curves, limit, capacity, brackets, absences, readings }
}
