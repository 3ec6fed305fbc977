//! Numbers and users' text, as they appear in charts, on the page and in the terminal.

use itertools::Itertools;
pub(super) use oversub_model::number::significant;

/// Users' text on one line of at most `longest` characters, with nothing that a terminal would
/// obey, XML would reject, or that would turn the text after it round.
pub(super) fn shortened(text: &str, longest: usize) -> String {
    let unprintable = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut letters =
        text.trim().chars().map(|letter| if unprintable(letter) { ' ' } else { letter });
    let mut short: String = letters.by_ref().take(longest).collect();
    if letters.next().is_some() {
        short.pop();
        short.push('…');
    }
    short
}

/// Breaks a line at spaces and indents what runs over. A path stays whole, to be copied.
pub(crate) fn wrapped(line: &str, width: usize, indent: usize) -> String {
    let indent = " ".repeat(indent);
    let options = textwrap::Options::new(width).subsequent_indent(&indent).break_words(false);
    textwrap::fill(line, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

/// Cuts each absolute path down to its last part, since reports get shared and paths name users.
pub(super) fn without_paths(text: &str) -> String {
    let shorten = |word: &str| {
        let opens = |at: usize| at == 0 || word[..at].ends_with(['"', '\'', '`', '(', '=']);
        match (word.find('/'), word.rfind('/')) {
            (Some(first), Some(last)) if first < last && opens(first) => {
                format!("{}…{}", &word[..first], &word[last..])
            }
            _ => word.to_owned(),
        }
    };
    text.split(' ').map(shorten).join(" ")
}

/// The web address that a word of a credit is, as in `github.com/owner/name`.
pub(super) fn address(word: &str) -> Option<String> {
    let bare = word.strip_prefix("https://").or(word.strip_prefix("http://"));
    let (host, _) = bare.unwrap_or(word).split_once('/').or(bare.map(|host| (host, "")))?;
    let is_host = host.contains('.')
        && host.split('.').all(|part| {
            !part.is_empty() && part.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
        });
    let is_plain = word.chars().all(|it| it.is_ascii_alphanumeric() || "-._~:/?#=&%+".contains(it));
    (is_host && is_plain).then(|| bare.map_or(format!("https://{word}"), |_| word.to_owned()))
}

/// As in "6.8×" and "41×".
pub(super) fn slowdown(times: f64) -> String {
    significant(times, 2) + "×"
}

/// A round number, without trailing zeros.
pub(super) fn round(value: f64) -> String {
    let text = significant(value, 4);
    match text.contains('.') && !text.contains('e') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text,
    }
}

fn in_units(seconds: f64, number: impl Fn(f64) -> String) -> String {
    match seconds {
        0.0 => "0".to_owned(),
        ..0.999_95e-3 => format!("{} µs", number(seconds * 1e6)),
        ..0.999_95 => format!("{} ms", number(seconds * 1e3)),
        _ => format!("{} s", number(seconds)),
    }
}

pub(crate) fn time(seconds: f64) -> String {
    in_units(seconds, |value| significant(value, 3))
}

pub(super) fn exact_time(seconds: f64) -> String {
    in_units(seconds, |value| significant(value, 5))
}

pub(super) fn round_time(seconds: f64) -> String {
    in_units(seconds, round)
}

/// Rounds down, so that a share never reads as more than it is.
pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", (share * 1000.0 + 1e-9).floor() / 10.0)
}

/// Those that are not empty, with commas between.
pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).filter(|item| !item.is_empty()).join(", ")
}

/// "1 run", "2 runs".
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_the_unit_that_suits_them() {
        assert_eq!([27.64e-6, 1.3106e-3, 24.868].map(time), ["27.6 µs", "1.31 ms", "24.9 s"]);
        let ticks = [1e-4, 1e-3, 1.5e-2, 1.0, 100.0].map(round_time);
        assert_eq!(ticks, ["100 µs", "1 ms", "15 ms", "1 s", "100 s"]);
    }

    #[test]
    fn rounding_up_adds_no_digit() {
        assert_eq!(
            [0.9996, 9.996, 1346.2].map(|value| significant(value, 3)),
            ["1.00", "10.0", "1346"]
        );
    }

    #[test]
    fn a_share_just_short_of_a_round_figure_stays_short_of_it() {
        assert_eq!([0.96999, 0.97, 1.0].map(percent), ["96.9%", "97.0%", "100.0%"]);
    }

    #[test]
    fn paths_lose_their_folders_and_addresses_do_not() {
        let kept = "50 GB/s, https://example.org/a/b and a / b";
        assert_eq!(without_paths(kept), kept);
        assert_eq!(without_paths("no /home/ada/x.so (\"/opt/y\")"), "no …/x.so (\"…/y\")");
    }

    #[test]
    fn only_web_addresses_become_links() {
        assert_eq!(address("github.com/a/b").unwrap(), "https://github.com/a/b");
        assert_eq!(address("http://example.org").unwrap(), "http://example.org");
        for word in ["README.md", "docs/a.md", "../a", "javascript:a.b/c", "a.org/\"x", "//a.org/"]
        {
            assert_eq!(address(word), None, "{word}");
        }
    }

    #[test]
    fn control_characters_become_spaces() {
        assert_eq!(shortened("a\u{1b}[2J\nb\u{9b}\u{202e}c", 80), "a [2J b  c");
        assert_eq!(shortened("ééééé", 4), "ééé…");
    }
}
