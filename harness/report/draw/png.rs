//! From a chart's SVG to a small PNG.

use anyhow::{Context, Result};
use resvg::{tiny_skia, usvg};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

type Colour = [u8; 3];

/// Twice the SVG's size. It uses only the fonts compiled in, so it is the same on every host.
pub(in crate::report) fn from_svg(svg: &str) -> Result<Vec<u8>> {
    let image = render(svg)?;
    let (palette, indices) = reduce(image.data().as_chunks().0);
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, image.width(), image.height());
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.as_flattened());
    encoder.set_filter(png::FilterType::NoFilter);
    encoder.set_compression(png::Compression::Default);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&indices)?;
    writer.finish()?;
    Ok(file)
}

fn render(svg: &str) -> Result<tiny_skia::Pixmap> {
    static FONTS: LazyLock<Arc<usvg::fontdb::Database>> = LazyLock::new(|| {
        let mut fonts = usvg::fontdb::Database::new();
        for font in [dejavu::sans::regular(), dejavu::sans::bold()] {
            fonts.load_font_source(usvg::fontdb::Source::Binary(Arc::new(font)));
        }
        Arc::new(fonts)
    });
    let options = usvg::Options { fontdb: FONTS.clone(), ..Default::default() };
    let tree = usvg::Tree::from_str(svg, &options)?;
    let size = tree.size().to_int_size();
    let mut image = tiny_skia::Pixmap::new(2 * size.width(), 2 * size.height())
        .context("the chart is too large to turn into a PNG")?;
    resvg::render(&tree, tiny_skia::Transform::from_scale(2.0, 2.0), &mut image.as_mut());
    Ok(image)
}

/// Each stretch of one colour, with its length.
fn runs(pixels: &[[u8; 4]]) -> Vec<(Colour, usize)> {
    let mut runs = Vec::new();
    // Most blocks are one colour, which a single comparison with themselves shows.
    for block in pixels.chunks(32) {
        let mut add = |run: &[[u8; 4]]| match (runs.last_mut(), [run[0][0], run[0][1], run[0][2]]) {
            (Some((last, length)), colour) if *last == colour => *length += run.len(),
            (_, colour) => runs.push((colour, run.len())),
        };
        match block[1..].as_flattened() == block[..block.len() - 1].as_flattened() {
            true => add(block),
            false => block.chunk_by(|a, b| a == b).for_each(add),
        }
    }
    runs
}

/// A palette for opaque pixels, and each one's place in it. Only smoothed edges shift in colour.
fn reduce(pixels: &[[u8; 4]]) -> (Vec<Colour>, Vec<u8>) {
    const ALWAYS_EXACT: usize = 32;
    let runs = runs(pixels);
    let mut counts: HashMap<Colour, usize> = HashMap::new();
    for &(colour, length) in &runs {
        *counts.entry(colour).or_default() += length;
    }
    let mut commonest: Vec<Colour> = counts.keys().copied().collect();
    commonest.sort_by_cached_key(|colour| (Reverse(counts[colour]), *colour));

    let apart = |a: &Colour, b: &Colour| {
        a[0].abs_diff(b[0]).max(a[1].abs_diff(b[1])).max(a[2].abs_diff(b[2]))
    };
    let within = |tolerance: u8| {
        let mut palette: Vec<Colour> = Vec::new();
        let mut places = HashMap::new();
        for colour in &commonest {
            let nearest = (0..palette.len()).min_by_key(|&place| apart(&palette[place], colour));
            let near = |place: &usize| apart(&palette[*place], colour) <= tolerance;
            let place = nearest.filter(near).filter(|_| palette.len() >= ALWAYS_EXACT);
            let place = place.unwrap_or_else(|| {
                palette.push(*colour);
                palette.len() - 1
            });
            places.insert(*colour, u8::try_from(place).ok()?);
        }
        Some((palette, places))
    };
    // The last tolerance takes in every colour, so one of them succeeds.
    let (palette, places) = [10, 16, 24, 40, 255].into_iter().find_map(within).unwrap_or_default();
    let mut indices = Vec::with_capacity(pixels.len());
    for (colour, length) in runs {
        indices.resize(indices.len() + length, places[&colour]);
    }
    (palette, indices)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_png_decodes_to_what_was_drawn() {
        let mut svg = r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="60">
            <rect width="400" height="60" fill="white"/>"#
            .to_owned();
        for (colour, x) in ["red", "teal", "navy", "orange", "black"].iter().zip((0..).step_by(45))
        {
            svg += &format!(
                r#"<text x="{x}" y="40" font-size="30" font-family="DejaVu Sans" fill="{colour}">g@</text>"#
            );
        }
        svg += "</svg>";
        let drawn = render(&svg).unwrap();
        let decoded = tiny_skia::Pixmap::decode_png(&from_svg(&svg).unwrap()).unwrap();
        assert_eq!((decoded.width(), decoded.height()), (800, 120));
        assert!(drawn.data().iter().filter(|level| **level < 50).count() > 3000, "no text");
        assert!(drawn.data().iter().zip(decoded.data()).all(|(a, b)| a.abs_diff(*b) <= 16));
    }
}
