//! The size of a chart, as a paper's author gives it.

use oversub_model::named::regex;
use std::str::FromStr;

/// In CSS pixels, of which an inch has 96. Text keeps its size, about 9 points, at any of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Size {
    pub width: i32,
    /// Without one, the chart is as tall as it needs.
    pub height: Option<i32>,
}

impl Size {
    pub const DEFAULT: Self = Self::wide(800);

    pub const fn wide(width: i32) -> Self {
        Self { width, height: None }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unreadable = || "write a width, or a width and a height: 3.3in, 85x70mm or 760px";
        let sides =
            regex!(r"^([\d.]+) *(px|in|cm|mm|pt|)(?: *[x×] *([\d.]+) *(px|in|cm|mm|pt|))?$");
        let text = text.trim().to_lowercase();
        let parts = sides.captures(&text).ok_or_else(unreadable)?;
        // In `85x70mm` the unit is that of both sides.
        let pixels = |at: usize| {
            let mut units =
                [at + 1, 4, 2].into_iter().filter_map(|at| Some(parts.get(at)?.as_str()));
            let scale = match units.find(|unit| !unit.is_empty()) {
                Some("in") => 96.0,
                Some("cm") => 96.0 / 2.54,
                Some("mm") => 96.0 / 25.4,
                Some("pt") => 96.0 / 72.0,
                _ => 1.0,
            };
            parts[at]
                .parse()
                .map(|length: f64| (length * scale).round() as i32)
                .map_err(|_| unreadable())
        };
        let size = Self { width: pixels(1)?, height: parts.get(3).map(|_| pixels(3)).transpose()? };
        match (240..=4000).contains(&size.width) && size.height <= Some(4000) {
            true => Ok(size),
            false => Err("a chart is 240 to 4000 px wide (2.5 to 41 in), and no taller".to_owned()),
        }
    }
}

#[test]
fn sizes_parse_as_people_type_them() {
    for (typed, width, height) in [
        ("760", 760, None),
        ("3.5in", 336, None),
        ("3.5 x 2.5 IN", 336, Some(240)),
        ("127mmx2in", 480, Some(192)),
        ("760pxx400px", 760, Some(400)),
        ("252pt", 336, None),
    ] {
        assert_eq!(typed.parse(), Ok(Size { width, height }), "{typed}");
    }
    for typed in ["", "3.5", "3,5in", "1.2.3in", "-4in", "800x", "800x600x2", "9em", "800x9999"] {
        assert!(typed.parse::<Size>().is_err(), "{typed}");
    }
}
