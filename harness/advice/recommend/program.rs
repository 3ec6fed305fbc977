//! A profiled program's curve, carried to other GPUs by their capacity and link.

use super::explain::{gpu_notes, nothing_works};
use super::gpu::{Free, Gpu};
use super::obstacles::{host_limit, paging_obstacle, unsupported};
use super::{Advisor, Query, RecommendError, RuledOut};
use crate::floor::USUAL_LINK;
use crate::ranking::{self, TIE};
use crate::record::{Profile, ProgramRow};
use crate::series::broke;
use oversub_model::{Bytes, GpuMemory, Strategy};
use serde::Serialize;

/// How a program would run on one GPU. It serializes as `recommend --program --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ProgramAdvice {
    pub program: String,
    pub gpu: String,
    pub profiled_on: String,
    /// Its peak.
    pub bytes: u64,
    pub free_bytes: Option<u64>,
    pub oversubscribed: bool,
    pub near_capacity: bool,
    pub capacity_unknown: bool,
    pub strategy: Strategy,
    pub gpu_memory: GpuMemory,
    pub host_bytes: u64,
    /// What not fitting adds to its time. `None` beyond the capacities that were profiled.
    pub added_seconds: Option<f64>,
    /// Only on the GPU that it was profiled on, since nothing says how fast another runs it.
    pub seconds: Option<f64>,
    pub slowdown: Option<f64>,
    pub estimated: bool,
    pub notes: Vec<String>,
}

impl Advisor<'_> {
    /// For the program `name`, on the GPU of `query` with its memory, link and strategies.
    ///
    /// It goes by the newest profile on that GPU, or else the slowest of the newest on each other.
    pub fn program(&self, name: &str, query: &Query) -> Result<ProgramAdvice, RecommendError> {
        let query = query.resolved().map_err(|reason| RecommendError::InvalidQuery { reason })?;
        let gpu = Gpu::find(&self.models, &query)?;
        let newest = self.models.iter().filter_map(|model| {
            let profiles = model.runs.iter().flat_map(|run| run.profiles());
            let named = profiles.filter(|own| own.program == name && own.peak().is_some());
            Some((model, named.max_by_key(|own| &own.run.machine.started)?))
        });
        let answers = newest.map(|(model, profile)| {
            let source = self.gpu_of(model);
            (gpu.is_model(model), carry(&profile, &source, &gpu, gpu.is_model(model), &query))
        });
        let added = |answer: &Result<ProgramAdvice, _>| {
            answer.as_ref().ok().and_then(|it| it.added_seconds).unwrap_or(f64::MAX)
        };
        let chosen = answers.max_by(|a, b| a.0.cmp(&b.0).then(added(&a.1).total_cmp(&added(&b.1))));
        let reason = "no profile of that program has a measured peak";
        chosen.map_or(Err(RecommendError::InvalidQuery { reason }), |(_, answer)| answer)
    }
}

fn carry(
    profile: &Profile,
    source: &Gpu,
    gpu: &Gpu,
    is_same: bool,
    query: &Query,
) -> Result<ProgramAdvice, RecommendError> {
    let (peak, free) = (profile.peak().unwrap_or(0), gpu.free.unwrap_or(u64::MAX));
    let (fits, resident) = (peak <= free, profile.resident().map(|time| time.median));
    let mut memories = profile.memories();
    memories.extend([GpuMemory::Spill, GpuMemory::Mapped]);
    let (mut runnable, mut ruled_out) = (Vec::new(), Vec::new());
    for memory in memories.into_iter().filter(|_| !fits) {
        let gives_it = |own: &&Strategy| own.properties().gpu_memory == memory;
        let Some(&strategy) = query.among.iter().find(gives_it) else { continue };
        match obstacle(profile, strategy, gpu, is_same, query) {
            Some(reason) => ruled_out.push(RuledOut { strategy, reason }),
            None => runnable.push((strategy, time_at(profile, memory, free))),
        }
    }
    let timed = runnable.iter().filter_map(|&(strategy, time)| Some(((strategy, time), time?)));
    let (strategy, time) = match ranking::winner(timed, |(own, _)| ranking::simplicity(own)) {
        _ if fits => (Strategy::Device, resident),
        Some(winner) => winner,
        None => match runnable.iter().find(|(own, _)| !own.is_paged() && !own.must_fit()) {
            Some(&untimed) => untimed,
            None => return Err(nothing_works(peak, ruled_out)),
        },
    };
    let measured_link = profile.run.machine.link_rates.map(|link| link.inward);
    let slower_link = match query.link() {
        Some(link) => {
            measured_link.or(source.peaks.link.map(|it| it * USUAL_LINK)).map(|it| it / link)
        }
        None if is_same => Some(1.0),
        None => source.peaks.link.zip(gpu.peaks.link).map(|(theirs, ours)| theirs / ours),
    };
    let added = match fits {
        true => Some(0.0),
        false => {
            time.zip(resident).zip(slower_link).map(|((time, resident), by)| by * (time - resident))
        }
    };
    let as_profiled = is_same && query.link().is_none();
    let seconds = match as_profiled {
        true => time,
        false => resident.zip(added).filter(|_| is_same).map(|(resident, added)| resident + added),
    };
    let memory = strategy.properties().gpu_memory;
    let curve = profile.curve(memory);
    let was_measured = |row: &&ProgramRow| {
        row.capacity_bytes == Some(free) && row.time.map(|time| time.median) == time
    };
    let mut notes = gpu_notes(gpu, peak, Some(strategy));
    notes.extend(match curve.last().and_then(|row| row.oversubscription()) {
        _ if fits => None,
        None => Some(format!("The profile has no time in {memory} memory.")),
        Some(last) if time.is_none() => Some(format!(
            "The profile goes up to {last:.2} times capacity, and this is {:.2}: profile it with \
             --ratios that far for a time.",
            peak as f64 / free.max(1) as f64
        )),
        _ if resident.is_none() => Some("Its time where it fits was not measured.".to_owned()),
        _ if added.is_none() => {
            Some("The rate of a GPU's link is not known: give --link.".to_owned())
        }
        _ if as_profiled => None,
        _ => Some(format!(
            "The added time is that on {}, scaled by the rates of the two links.",
            source.name
        )),
    });
    notes.extend((profile.is_whole_command() && !fits && seconds.is_some()).then(|| {
        "Its times are the whole command's, so start-up dilutes the slowdown: go by the added time."
            .to_owned()
    }));
    Ok(ProgramAdvice {
        program: profile.program.to_owned(),
        gpu: gpu.name.clone(),
        profiled_on: source.name.clone(),
        bytes: peak,
        free_bytes: gpu.free.filter(|_| gpu.free_is != Free::Unknown || !fits),
        oversubscribed: !fits,
        near_capacity: gpu.is_near_capacity(peak),
        capacity_unknown: gpu.capacity_is_unknown(peak),
        strategy,
        gpu_memory: memory,
        host_bytes: host_bytes(profile, memory, free),
        added_seconds: added,
        seconds,
        slowdown: if fits { Some(1.0) } else { seconds.zip(resident).map(|(own, it)| own / it) },
        estimated: !(as_profiled && (fits || curve.iter().any(was_measured))),
        notes,
    })
}

fn obstacle(
    profile: &Profile,
    strategy: Strategy,
    gpu: &Gpu,
    is_same: bool,
    query: &Query,
) -> Option<String> {
    let (memory, free) = (strategy.properties().gpu_memory, gpu.free?);
    let mut tried =
        profile.rows.iter().filter(|row| row.memory == memory && row.capacity_bytes >= Some(free));
    let needed = host_bytes(profile, memory, free);
    if gpu.is_integrated() {
        Some("an integrated GPU has no other memory to spill to".to_owned())
    } else if let Some(reason) = unsupported(strategy, gpu) {
        Some(reason.to_owned())
    } else if let Some(row) =
        tried.rfind(|row| row.time.is_some() || broke(row.status)).filter(|row| row.time.is_none())
    {
        Some(format!("{memory} memory ended as {} in {}", row.status, Bytes(row.capacity_bytes?)))
    } else if let Some(reason) = host_limit(needed, query) {
        Some(reason)
    } else if strategy.is_paged() {
        let won = |row: &&&ProgramRow| {
            let rivals = profile.rows.iter().filter(|it| !it.strategy().is_paged());
            let mut times = rivals
                .filter(|it| it.capacity_bytes == row.capacity_bytes)
                .filter_map(|it| it.time);
            is_same && times.any(|time| row.time.is_some_and(|own| TIE * own.median < time.median))
        };
        let won_at = profile.curve(memory).iter().rfind(won).and_then(|row| row.oversubscription());
        paging_obstacle(profile.peak()? as f64 / free as f64, won_at)
    } else {
        None
    }
}

/// On a straight line between the capacities on either side, and never well under a time with more room.
fn time_at(profile: &Profile, memory: GpuMemory, free: u64) -> Option<f64> {
    let resident = profile.resident().map(|time| time.median);
    let mut above = profile.peak().zip(resident).filter(|_| memory != GpuMemory::Mapped);
    let mut least = resident.unwrap_or(0.0);
    for row in profile.curve(memory) {
        let (capacity, time) = (row.capacity_bytes?, row.time?.median);
        if capacity <= free {
            let line = |(from, start): (u64, f64)| {
                time + (start - time) * (free - capacity) as f64 / (from - capacity) as f64
            };
            return Some(above.map_or(time, line).max(least));
        }
        (above, least) = (Some((capacity, time)), least.max(0.99 * time));
    }
    None
}

/// From the nearest capacity below, less the extra room. A framework's cache makes that under the excess.
fn host_bytes(profile: &Profile, memory: GpuMemory, free: u64) -> u64 {
    let peak = profile.peak().unwrap_or(0);
    let processes = profile.rows.iter().filter_map(|row| row.processes).max().unwrap_or(1);
    let below = profile.curve(memory).into_iter().find(|row| row.capacity_bytes <= Some(free));
    match (memory, below.and_then(|row| row.host_bytes.zip(row.capacity_bytes))) {
        (GpuMemory::Device, _) => 0,
        (GpuMemory::Spill, Some((host, capacity))) => host.saturating_sub(free - capacity),
        (GpuMemory::Spill, None) => peak.saturating_sub(free).saturating_mul(processes),
        (_, measured) => measured.map_or(peak.saturating_mul(processes), |(host, _)| host),
    }
}
