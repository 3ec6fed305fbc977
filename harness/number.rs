//! Numbers as spreadsheets write them: either decimal mark, with or without thousands separators.

/// The character between a number's whole part and its fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

/// What some text means under each decimal mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Readings {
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

    /// The only mark under which the text is a number.
    pub fn proven_mark(self) -> Option<DecimalMark> {
        match (self.point, self.comma) {
            (Some(_), None) => Some(DecimalMark::Point),
            (None, Some(_)) => Some(DecimalMark::Comma),
            _ => None,
        }
    }
}

fn read(text: &str, decimal: char, thousands: char) -> Option<f64> {
    let (sign, unsigned) = match text.strip_prefix(['-', '−']) {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    if !is_digits(fraction) || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let whole = if is_digits(whole) {
        whole.to_owned()
    } else {
        ungrouped(whole, thousands).filter(|_| exponent.is_empty())?
    };
    format!("0{whole}.{fraction}0{exponent}").parse().ok().map(|value: f64| sign * value)
}

/// The digits of `1,234,567`, or of India's `12,34,567`.
fn ungrouped(text: &str, thousands: char) -> Option<String> {
    let is_separator =
        |c: char| c == thousands || c.is_whitespace() || matches!(c, '\'' | '’' | '_');
    let groups: Vec<&str> = text.split(is_separator).collect();
    let [first, middle @ .., last] = &groups[..] else { return None };
    let all_of = |length| middle.iter().all(|group| group.len() == length);
    let well_formed = groups.iter().all(|group| is_digits(group))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && (all_of(3) || (all_of(2) && first.len() < 3))
        && last.len() == 3;
    well_formed.then(|| groups.concat())
}

pub(crate) fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
