//! Standard output and error. A closed pipe is no error, and only a terminal gets colour.

use anstyle::{AnsiColor, Style};
use std::fmt::Display;
use std::io::{ErrorKind, Write};

/// Writes a result to standard output, with a final newline.
pub(crate) fn print(text: impl Display) -> anyhow::Result<()> {
    let text = text.to_string();
    match writeln!(anstream::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string_pretty(value)?)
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

fn labelled(colour: AnsiColor, label: &str, text: impl Display) {
    let style = Style::new().bold().fg_color(Some(colour.into()));
    // There is nowhere left to report a failure to write to standard error.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {text}");
}
