//! Standard output and error. A closed pipe is no error, and only a terminal gets colour.

use crate::report::text::wrapped;
use anstyle::{AnsiColor, Style};
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;

/// The width that standard output must fit. A pipe has none, so that scripts get whole lines.
pub(crate) fn width() -> Option<usize> {
    width_of(std::io::stdout())
}

fn width_of(stream: impl AsFd) -> Option<usize> {
    const NARROWEST: usize = 40;
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let found = || terminal_size::terminal_size_of(stream).map(|(width, _)| usize::from(width.0));
    asked.filter(|&columns| columns > 0).or_else(found).map(|width| width.max(NARROWEST))
}

fn fitted(text: &str, width: Option<usize>) -> String {
    let Some(width) = width else { return text.to_owned() };
    let indent = |line: &str| (line.len() - line.trim_start().len()).min(width / 2) + 2;
    Vec::from_iter(text.lines().map(|line| wrapped(line, width, indent(line)))).join("\n")
}

/// Writes a result for people to standard output, fitted to the terminal.
pub(crate) fn print(text: impl Display) -> anyhow::Result<()> {
    print_data(fitted(&text.to_string(), width()))
}

/// Writes a result for programs as it is, with a final newline.
pub(crate) fn print_data(text: impl Display) -> anyhow::Result<()> {
    let text = text.to_string();
    match writeln!(anstream::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print_data(serde_json::to_string_pretty(value)?)
}

/// Says something that is neither a result nor a fault.
pub(crate) fn note(text: impl Display) {
    labelled(AnsiColor::Cyan, "note", text);
}

/// The word "warning" is kept for oversubscription, so that scripts can count it.
pub(crate) fn warn(oversubscription: crate::Oversubscription) {
    labelled(AnsiColor::Yellow, "warning", oversubscription);
}

pub(crate) fn error(text: impl Display) {
    labelled(AnsiColor::Red, "error", text);
}

/// The line that is typed in answer, which is empty where there is no one to type it.
pub(crate) fn ask(question: &str) -> String {
    let _ = write!(anstream::stderr(), "{question} ");
    let answer = std::io::stdin().lines().next().and_then(Result::ok);
    answer.unwrap_or_default().trim().to_owned()
}

fn labelled(colour: AnsiColor, label: &str, text: impl Display) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    let text = fitted(&format!("{style}{label}:{style:#} {text}"), width_of(std::io::stderr()));
    // There is nowhere left to report a failure to write to standard error.
    let _ = writeln!(anstream::stderr(), "{text}");
}
