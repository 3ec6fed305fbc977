//! The map of winners: GPU by size.

use crate::record::Source;
use crate::report::draw::{Axis, Band, Bands, Caption, Stretch};
use crate::report::study::{Study, Winner};
use crate::report::text::{count, list, round, shortened};
use std::collections::BTreeSet;

const MOST_ROWS: usize = 20;

pub(super) fn lay_out(studies: &[&Study]) -> Option<(Bands, Caption)> {
    let contested = |winner: &Winner| winner.alone_from != Some(winner.from_n);
    let mapped = |study: &&&Study| study.key().is_plain() && study.winners.iter().any(contested);
    let mut rows: Vec<&Study> = studies.iter().filter(mapped).copied().collect();
    let left_out = rows.len().saturating_sub(MOST_ROWS);
    rows.truncate(MOST_ROWS);
    if rows.is_empty() {
        return None;
    }
    let bands: Vec<Band> = rows.iter().map(|study| band(study)).collect();
    let sizes =
        bands.iter().flat_map(|band| &band.stretches).flat_map(|s| [s.from / 1.1, s.to * 1.1]);
    let axis = Axis::binary("matrix size n", sizes, round);

    let mut notes = vec![
        "The winner changes somewhere in each gap. Markers after it: those that tie with it at most sizes.".to_owned(),
    ];
    let unmeasured: BTreeSet<_> =
        (rows.iter()).flat_map(|study| super::never_measured(study).into_keys()).collect();
    if !unmeasured.is_empty() {
        notes.push(format!("* Not measured there, so not in the running: {}.", list(unmeasured)));
    }
    if rows.iter().any(|study| has_walkover(study)) {
        notes.push("† At some sizes, no other strategy has a time.".to_owned());
    }
    if left_out > 0 {
        notes.push(format!("{} not drawn.", count(left_out, "further row")));
    }
    let credit =
        |study: &&Study| Some(format!("{}. {}", shortened(study.key().gpu, 60), study.credit()?));
    notes.extend(rows.iter().filter_map(credit).collect::<BTreeSet<_>>());
    let caption = Caption {
        title: "The fastest way to allocate, by GPU and size".to_owned(),
        subject: vec!["Square matrices, in buffers that already exist".to_owned()],
        credit: None,
        notes,
    };
    Some((Bands { axis, bands }, caption))
}

fn has_walkover(study: &Study) -> bool {
    study.winners.iter().any(|winner| winner.alone_from.is_some())
}

fn band(study: &Study) -> Band {
    let stretch = |winner: &Winner| Stretch {
        strategy: winner.strategy,
        from: winner.from_n as f64,
        to: winner.to_n as f64,
        tied: winner.tied.clone(),
        reading: [format!("{}: {}", study.span(winner.from_n, winner.to_n), winner.strategy)]
            .into_iter()
            .chain(study.caveat(winner))
            .collect(),
    };
    let partial = if super::never_measured(study).is_empty() { "" } else { " *" };
    let walkover = if has_walkover(study) { " †" } else { "" };
    Band {
        name: study.key().gpu.to_owned(),
        detail: format!("{}, {}{partial}{walkover}", study.key().source, study.name()),
        borrowed: study.key().source != Source::Measured,
        stretches: study.winners.iter().map(stretch).collect(),
    }
}
