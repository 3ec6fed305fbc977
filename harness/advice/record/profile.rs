//! One program's rows as a curve, and the words and cells in which every command shows it.

use super::load::Run;
use super::program::ProgramRow;
use oversub_model::number::significant;
use oversub_model::{Bytes, Figure, GpuMemory, Status};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A difference between two peaks under this share of them is rounding, and no cache.
const LEAST_CACHE: f64 = 0.01;

/// One program in one run.
#[derive(Debug, Clone)]
pub struct Profile<'a> {
    pub run: &'a Run,
    pub program: &'a str,
    /// The run that fits, and then each kind of memory from the largest capacity down.
    pub rows: Vec<&'a ProgramRow>,
}

impl Run {
    pub fn profiles(&self) -> Vec<Profile<'_>> {
        let mut programs: BTreeMap<&str, Vec<&ProgramRow>> = BTreeMap::new();
        self.programs.iter().for_each(|row| programs.entry(&row.program).or_default().push(row));
        let profile = |(program, mut rows): (_, Vec<_>)| {
            rows.sort_by_key(|row: &&ProgramRow| {
                let is_squeezed = row.capacity_bytes.is_some() || row.ratio.is_some();
                let memory = (row.memory != GpuMemory::Spill, row.memory);
                (is_squeezed, memory, Reverse(row.capacity_bytes))
            });
            Profile { run: self, program, rows }
        };
        programs.into_iter().map(profile).collect()
    }
}

impl<'a> Profile<'a> {
    /// The most that it held with the whole GPU.
    pub fn peak(&self) -> Option<u64> {
        self.rows.iter().find_map(|row| row.bytes)
    }

    /// Its time where it fits, which is not measured for a job that is too large for the GPU.
    pub fn resident(&self) -> Option<Figure> {
        self.resident_row()?.time
    }

    fn resident_row(&self) -> Option<&ProgramRow> {
        self.rows.iter().copied().find(|row| row.capacity_bytes.is_none())
    }

    /// Whether the command's very first run is all that its slowdowns are measured against.
    fn has_cold_baseline(&self) -> bool {
        let settings = self.run.machine.profile.as_ref();
        settings.is_some_and(|it| !it.has_warm_up())
            && self.resident_row().is_some_and(|row| row.samples == Some(1))
            && self.rows.iter().any(|row| row.capacity_bytes.is_some() && row.time.is_some())
    }

    pub fn slowdown(&self, row: &ProgramRow) -> Option<f64> {
        Some(row.time?.median / self.resident()?.median)
    }

    /// The least capacity at which nothing spills: the peak, less what it gave back when short.
    fn least_capacity(&self) -> Option<u64> {
        let bounded = [GpuMemory::Spill, GpuMemory::Device].map(|memory| self.curve(memory));
        let peak = self.peak()?;
        Some(bounded.concat().iter().filter_map(|row| row.held_bytes).fold(peak, u64::min))
    }

    /// The kinds of memory that were tried at a capacity.
    pub fn memories(&self) -> Vec<GpuMemory> {
        let squeezed = self.rows.iter().filter(|row| row.capacity_bytes.is_some());
        let mut memories = Vec::from_iter(squeezed.map(|row| row.memory));
        memories.dedup();
        memories
    }

    /// The rows of one kind of memory that have a capacity and a time, the largest capacity first.
    pub fn curve(&self, memory: GpuMemory) -> Vec<&'a ProgramRow> {
        let is_point = |row: &&ProgramRow| row.capacity_bytes.is_some() && row.time.is_some();
        self.rows.iter().copied().filter(|row| row.memory == memory).filter(is_point).collect()
    }

    /// Whether its times are the whole command's, start-up included.
    pub fn is_whole_command(&self) -> bool {
        self.run.machine.profile.as_ref().is_none_or(|settings| settings.time_from.is_none())
    }

    /// What it needs, what less memory costs, and how much of the peak was a cache.
    pub fn conclusion(&self) -> String {
        let (Some(peak), Some(least)) = (self.peak(), self.least_capacity()) else {
            let reason = self.rows.first().map_or("", |row| &row.reason);
            return format!("Nothing was measured: {reason}.");
        };
        let mut sentences = vec![match self.rows.iter().filter_map(|row| row.processes).max() {
            Some(count @ 2..) => {
                format!("Needs {} in the largest of its {count} processes.", Bytes(peak))
            }
            _ => format!("Needs {}.", Bytes(peak)),
        }];
        if self.rows.iter().all(|row| row.capacity_bytes.is_some()) {
            let text = "That is more than this GPU has, so its time with room is not measured.";
            sentences.push(text.to_owned());
        }
        sentences.extend(self.memories().into_iter().filter_map(|memory| self.cost(memory, least)));
        if self.has_cold_baseline() {
            let text = "That is against its first run alone, so a cold start may hide a slowdown.";
            sentences.push(text.to_owned());
        }
        if (peak - least) as f64 > LEAST_CACHE * peak as f64 {
            sentences.push(format!(
                "{} of the peak was a cache that it gave back when short, so nothing need spill \
                 down to about {}.",
                Bytes(peak - least),
                Bytes(least)
            ));
        }
        sentences.join(" ")
    }

    /// The cost at the largest capacity that was really too small, or else at the smallest.
    fn cost(&self, memory: GpuMemory, least_capacity: u64) -> Option<String> {
        let curve = self.curve(memory);
        let is_short = |row: &&&ProgramRow| row.capacity_bytes < Some(least_capacity);
        let row = curve.iter().find(is_short).or(curve.last())?;
        let time = row.time?.median;
        let cost = match self.resident() {
            Some(resident) => self.against(time, resident.median),
            None => format!("takes {} s", significant(time, 3)),
        };
        let subject =
            if self.is_whole_command() { "the whole command, start-up included," } else { "it" };
        let capacity = Bytes(row.capacity_bytes?);
        Some(match memory {
            GpuMemory::Spill => format!("In {capacity} {subject} {cost}."),
            other => format!("In {capacity} with {other} memory {subject} {cost}."),
        })
    }

    /// Start-up dilutes the whole command's ratio but not its added seconds, so those come first.
    /// Less memory is no cause of a shorter time, so none is claimed.
    fn against(&self, time: f64, resident: f64) -> String {
        let (added, slowdown) = (significant(time - resident, 3), significant(time / resident, 2));
        match (self.is_whole_command(), time / resident) {
            (true, 1.05..) => format!("takes {added} s longer and is {slowdown} times slower"),
            (true, ..=1.0) => format!("takes no longer than its {} s", significant(resident, 3)),
            (true, _) => format!("takes {added} s longer than its {} s", significant(resident, 3)),
            (false, 1.05..) => format!("is {slowdown} times slower"),
            (false, _) => "loses under 5%".to_owned(),
        }
    }

    /// A header, and the cells of each row.
    pub fn table(&self) -> ([&'static str; 7], Vec<[String; 7]>) {
        let size = |bytes: Option<u64>| bytes.map_or("-".to_owned(), |it| Bytes(it).to_string());
        let cells = |row: &&ProgramRow| {
            let interval = row.time.and_then(|time| time.interval);
            [
                row.memory.to_string(),
                row.capacity_bytes.map_or("whole GPU".to_owned(), |bytes| size(Some(bytes))),
                row.oversubscription().map_or("-".to_owned(), |ratio| format!("{ratio:.2}")),
                size(row.host_bytes),
                match (row.time, row.status) {
                    (Some(time), _) => format!("{} s", significant(time.median, 3)),
                    (None, Status::Refused | Status::Skipped) => "not measured".to_owned(),
                    (None, status) => status.to_string(),
                },
                interval.map_or("-".to_owned(), |(low, high)| {
                    format!("{} to {}", significant(low, 3), significant(high, 3))
                }),
                match self.slowdown(row) {
                    Some(slowdown) => format!("{}×", significant(slowdown, 3)),
                    None if row.time.is_some() => "not measured".to_owned(),
                    None => "-".to_owned(),
                },
            ]
        };
        let header = ["memory", "capacity", "ratio", "on host", "time", "spread", "slowdown"];
        (header, self.rows.iter().map(cells).collect())
    }
}
