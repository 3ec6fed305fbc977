//! The values that `run`'s flags take.

use oversub_model::named::{ParseError, spells};
use oversub_model::{RunBy, Shape, Workload};
use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

/// The values that one use of a flag gives. Under this name, clap takes them for one value.
pub(in crate::cli) type List<T> = Vec<T>;
type Parsed<T> = Result<T, ParseError>;

/// Parses values between commas. Spaces and a spare comma mean nothing.
pub(in crate::cli) fn list<T>(
    parse: fn(&str) -> Parsed<T>,
) -> impl Fn(&str) -> Parsed<List<T>> + Clone {
    move |text| {
        let items: Vec<_> = text.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        let follows_a_separator = |it: &&str| matches!(it.as_bytes(), [b'0', b'0'..=b'9', ..]);
        let advice = match items.split_first() {
            None => "it is empty",
            Some((_, rest)) if rest.iter().any(follows_a_separator) => {
                "a comma separates values, so write each number without one, as in 4096 or 1.05"
            }
            Some(_) => return items.into_iter().map(parse).collect(),
        };
        Err(ParseError::new(text, "a list", advice))
    }
}

/// Two neighbours that may be one power of two with a thousands separator, as in `16,384`.
pub(super) fn split_size(sizes: &List<Shape>) -> Option<(u64, u64)> {
    let is_split = |[a, b]: &&[Shape; 2]| {
        let are_groups = a.n < 1000 && (100..1000).contains(&b.n);
        a.is_square() && b.is_square() && are_groups && (a.n * 1000 + b.n).is_power_of_two()
    };
    sizes.array_windows().find(is_split).map(|[a, b]| (a.n, b.n))
}

/// A multiple of capacity.
pub(in crate::cli) fn ratio(text: &str) -> Parsed<f64> {
    let number = text.trim().trim_end_matches(['x', 'X']).parse().ok();
    let refuse = || ParseError::new(text, "a ratio", "use a number from 0.001 to 1000");
    number.filter(|ratio| (0.001..=1000.0).contains(ratio)).ok_or_else(refuse)
}

/// A workload that oversub runs, as against one that only other people's figures have.
pub(super) fn runnable(text: &str) -> Parsed<Workload> {
    let cause = match text.parse::<Workload>() {
        Ok(workload) if workload.is_runnable() => return Ok(workload),
        Ok(workload) if workload.properties().run_by == RunBy::Preset => "it is a --preset; ",
        Ok(_) => "oversub has others' figures for it, and no kernel; ",
        Err(_) if spells(text, "program") => "`oversub profile` measures programs; ",
        Err(_) => "",
    };
    let advice = format!("{cause}use {}", Workload::runnable_names());
    Err(ParseError::new(text, "a workload that can be run", advice))
}

pub(super) fn columns(text: &str) -> Parsed<u64> {
    let refuse = || ParseError::new(text, "a number of columns", "use 1 to 65536");
    text.parse().ok().filter(|count| (1..=65536).contains(count)).ok_or_else(refuse)
}

/// A bare number is seconds.
pub(in crate::cli) fn duration(text: &str) -> Parsed<Duration> {
    let seconds = text.trim().parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
    (seconds.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok()))
        .filter(|time| !time.is_zero() && *time <= LONGEST)
        .ok_or_else(|| {
            ParseError::new(text, "a time", "write it like 90s or 3m, above zero and up to 30 days")
        })
}
