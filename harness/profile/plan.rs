//! Which runs of the command are still due, and the rows that the finished ones give. Pure.

use oversub_advice::record::{ProfileSettings, ProgramRow, ProgramSample};
use oversub_model::{Figure, GpuMemory, ManagedLimit, ManagedRoom, Status, median};
use std::fmt;
use std::time::Duration;

/// With no `--timeout`, a run may take this many times as long as the first, and at least a minute.
const TIMEOUT_FACTOR: f64 = 100.0;
const SHORTEST_TIMEOUT_S: f64 = 60.0;

/// A kind of memory and a capacity.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Point {
    pub memory: GpuMemory,
    /// The peak over the capacity. `None` is the whole GPU.
    pub ratio: Option<f64>,
}

impl Point {
    /// It spills, so that a job which is too large still runs.
    pub const FIRST: Self = Self { memory: GpuMemory::Spill, ratio: None };

    pub fn of(sample: &ProgramSample) -> Self {
        Self { memory: sample.memory, ratio: sample.ratio }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ratio {
            Some(ratio) => write!(f, "{} at {ratio}x", self.memory),
            None if *self == Self::FIRST => f.write_str("whole GPU"),
            None => write!(f, "{} on the whole GPU", self.memory),
        }
    }
}

pub(crate) struct Plan {
    pub settings: ProfileSettings,
    pub managed: ManagedLimit,
    pub samples: Vec<ProgramSample>,
}

impl Plan {
    /// Of earlier `samples` it keeps what was measured, and forgets what another try could change.
    pub fn new(
        settings: ProfileSettings,
        managed: ManagedLimit,
        mut samples: Vec<ProgramSample>,
    ) -> Self {
        samples.retain(|sample| match sample.status {
            Status::Ok => true,
            _ if was_not_made(sample) => false,
            // Its cause was outside the profile, or nothing else would have been measured.
            _ if Point::of(sample) == Point::FIRST && sample.round == 0 => false,
            Status::TimedOut => settings.timeout_s <= sample.wall_s,
            _ => true,
        });
        Self { settings, managed, samples }
    }

    /// The run that every capacity is worked out from.
    pub fn first(&self) -> Option<&ProgramSample> {
        self.samples_at(Point::FIRST).find(|sample| sample.status == Status::Ok)
    }

    fn samples_at(&self, point: Point) -> impl Iterator<Item = &ProgramSample> {
        self.samples.iter().filter(move |sample| Point::of(sample) == point)
    }

    pub fn peak(&self) -> Option<u64> {
        self.first()?.held_bytes
    }

    /// `None` for a job that fits the whole GPU, and until the peak is known.
    pub fn capacity(&self, point: Point) -> Option<u64> {
        match point.ratio {
            Some(ratio) => Some((self.peak()? as f64 / ratio).ceil() as u64),
            None => {
                let mut whole_gpu = self.samples_at(Point::FIRST);
                whole_gpu.find(|sample| sample.host_bytes > Some(0))?.capacity_bytes
            }
        }
    }

    /// A job that is too large starts from its real ratio.
    pub fn points(&self) -> Vec<Point> {
        let gpu_capacity = self.capacity(Point::FIRST);
        let mut points = vec![Point::FIRST];
        for &memory in &self.settings.memories {
            if gpu_capacity.is_some() && memory != Point::FIRST.memory {
                points.push(Point { memory, ratio: None });
            }
            let asked = self.settings.ratios.iter().map(|&it| Point { memory, ratio: Some(it) });
            points.extend(
                asked.filter(|&it| gpu_capacity.is_none() || self.capacity(it) < gpu_capacity),
            );
        }
        points
    }

    /// Why the managed policy rules a point out, whatever the GPU and the host are doing.
    pub fn refusal(&self, point: Point) -> Option<String> {
        // The policy goes by the ratio, so any capacity will do until the real one is known.
        const ANY: u64 = 1 << 30;
        let nominal = ((point.ratio.unwrap_or(1.0) * ANY as f64) as u64, ANY);
        let (bytes, free) = self.peak().zip(self.capacity(point)).unwrap_or(nominal);
        let verdict = self.managed.admit(bytes, ManagedRoom { free, spill: Some(u64::MAX) });
        verdict.err().filter(|_| point.memory == GpuMemory::Managed)
    }

    /// Each point takes its turn in each round, so that drift is shared and an early end still
    /// leaves a curve. A point that has gone wrong is not repeated.
    pub fn due(&self) -> Vec<(Point, u32)> {
        if self.first().is_none() && !self.samples.is_empty() {
            return Vec::new();
        }
        let mut points = self.points();
        points.retain(|&point| self.refusal(point).is_none());
        let warm_up = self.settings.has_warm_up().then_some((Point::FIRST, 0));
        let rounds = (0..self.settings.runs).flat_map(|round| {
            points.iter().map(move |&point| (point, round + self.warm_ups(point)))
        });
        let is_due = |&(point, round): &(Point, u32)| {
            self.samples_at(point)
                .all(|sample| sample.status == Status::Ok && sample.round != round)
        };
        warm_up.into_iter().chain(rounds).filter(is_due).collect()
    }

    /// How many runs at `point` come before those whose times count.
    fn warm_ups(&self, point: Point) -> u32 {
        u32::from(point == Point::FIRST && self.settings.has_warm_up())
    }

    /// A point that has not run yet is taken to be as slow as the latest that has.
    pub fn time_left(&self) -> Option<Duration> {
        let good = self.samples.iter().filter(|it| it.status == Status::Ok);
        let latest = good.filter_map(|it| it.wall_s).next_back()?;
        let seconds =
            |(point, _)| self.samples_at(point).filter_map(|it| it.wall_s).last().unwrap_or(latest);
        Some(Duration::from_secs(self.due().into_iter().map(seconds).sum::<f64>().ceil() as u64))
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        let usual = || Some((TIMEOUT_FACTOR * self.first()?.wall_s?).max(SHORTEST_TIMEOUT_S));
        Duration::try_from_secs_f64(self.settings.timeout_s.or_else(usual)?).ok()
    }

    /// A row for every point, so that a profile which was killed shows what it lacks.
    pub fn rows(&self) -> Vec<ProgramRow> {
        let points = if self.first().is_some() { self.points() } else { vec![Point::FIRST] };
        points.into_iter().map(|point| self.row(point)).collect()
    }

    fn row(&self, point: Point) -> ProgramRow {
        let (mut good, bad): (Vec<_>, Vec<_>) =
            self.samples_at(point).partition(|it| it.status == Status::Ok);
        good.retain(|sample| sample.round >= self.warm_ups(point));
        // A hang or a wrong result is never merged away, but a run that was not made spoils nothing.
        let (status, reason) = match bad.first() {
            None if good.is_empty() => match self.refusal(point) {
                Some(reason) => (Status::Refused, reason),
                None => (Status::Skipped, "not run".to_owned()),
            },
            None => (Status::Ok, String::new()),
            Some(it) if was_not_made(it) && !good.is_empty() => {
                let made = format!("{} of {} runs", good.len(), self.settings.runs);
                (Status::Ok, format!("{made}, then: {}", it.reason))
            }
            Some(it) => (it.status, it.reason.clone()),
        };
        let measured = if status == Status::Ok { &good[..] } else { &[] };
        let most = |field: fn(&ProgramSample) -> Option<u64>| {
            measured.iter().filter_map(|it| field(it)).max()
        };
        let all = |field: fn(&ProgramSample) -> Option<f64>| {
            Vec::from_iter(measured.iter().filter_map(|it| field(it)))
        };
        // A ballast, or another process, can leave less than was asked for.
        let seen = measured.iter().filter_map(|sample| sample.capacity_bytes);
        ProgramRow {
            program: self.settings.program.clone(),
            memory: point.memory,
            ratio: point.ratio,
            capacity_bytes: self.capacity(point).map(|asked| seen.fold(asked, u64::min)),
            status,
            reason,
            bytes: self.peak(),
            held_bytes: most(|sample| sample.held_bytes),
            host_bytes: most(|sample| sample.host_bytes),
            moved_bytes: most(|sample| sample.moved_bytes),
            settled_s: median(&all(|sample| sample.settled_s)),
            processes: most(|sample| sample.processes),
            time: Figure::of(&all(|sample| sample.time_s)),
            samples: Some(measured.len() as u64),
            result: self.samples_at(point).last().map_or(String::new(), |it| it.result.clone()),
        }
    }
}

fn was_not_made(sample: &ProgramSample) -> bool {
    matches!(sample.status, Status::Skipped | Status::Refused)
}
