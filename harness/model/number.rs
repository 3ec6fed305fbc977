//! Numbers as text. They are read with either decimal mark, with or without thousands separators.

use crate::named::regex;

/// What some text means under each decimal mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Readings {
    pub point: Option<f64>,
    pub comma: Option<f64>,
}

impl Readings {
    pub fn of(text: &str) -> Self {
        // Nearly every number is one that Rust reads, and that cannot end in a group of thousands.
        if !matches!(text.as_bytes(), [.., b'.', _, _, _])
            && let [b'0'..=b'9', ..] = text.as_bytes()
            && let Ok(value) = text.parse()
        {
            let has_point = text.as_bytes().contains(&b'.');
            return Self { point: Some(value), comma: (!has_point).then_some(value) };
        }
        Self { point: read(text, '.', ','), comma: read(text, ',', '.') }
    }
}

fn read(text: &str, decimal: char, thousands: char) -> Option<f64> {
    let is_separator = |c: char| c == thousands || c.is_whitespace() || "'’_".contains(c);
    let text = text.replace(is_separator, "_").replace(decimal, ".").replace('−', "-");
    // Groups as in `1,234,567`, or India's `12,34,567`.
    let grouped = regex!(r"^[-+]?([1-9]\d{0,2}(_\d{3})*|[1-9]\d?(_\d{2})*)_\d{3}(\.\d*)?$");
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b".eE+-".contains(&byte));
    (is_plain || grouped.is_match(&text)).then(|| text.replace('_', "").parse().ok())?
}

pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `value` to so many significant digits, or to the nearest whole number if that is more.
pub fn significant(value: f64, digits: i32) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    if !(1e-6..1e9).contains(&value) {
        return format!("{value:.2e}");
    }
    let decimals = |value: f64| (digits - 1 - value.log10().floor() as i32).max(0) as usize;
    // Rounding may carry into a further digit.
    let rounded = format!("{value:.*}", decimals(value)).parse().unwrap_or(value);
    format!("{value:.*}", decimals(rounded))
}
