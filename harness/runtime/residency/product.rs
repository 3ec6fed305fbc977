//! Cutting a GEMM so that the host's part of each input crosses the link as seldom as it can.
//!
//! Inputs are cut along m and n, never k, so each element of C is still summed in one call. What
//! is on the GPU is multiplied where it lies, while the rest is copied to a workspace.

use super::Extent;
use std::ops::Range;

/// cuBLAS's tiles are up to this wide. An input is read once for each tile across the other.
pub const TILE: u64 = 128;
/// Strips are cut at multiples of this, so that they are whole tiles.
const STRIP_UNIT: u64 = 256;
/// A narrower strip would leave much of the GPU idle.
const EFFICIENT_STRIP: u64 = 1024;
/// The link is idle while the last strip is multiplied, so that one is narrow.
const LAST_STRIP: u64 = 512;
/// Copies keep their alignment up to this, since cuBLAS chooses its kernel by it.
const ALIGNMENT: u64 = 1024;

/// A or B, as it is stored: by columns.
#[derive(Debug, Clone)]
pub struct Input {
    pub address: u64,
    pub element: u64,
    pub leading: u64,
    /// m for A, and n for B.
    pub width: u64,
    /// Whether each stored column is one of those, and so has k elements.
    pub is_k_major: bool,
    /// Elements from one matrix of a batch to the next.
    pub stride: u64,
    /// Whether the call can be made on a part of its width.
    pub may_cut: bool,
    /// The addresses of it that are on the host.
    pub on_host: Vec<Range<u64>>,
}

#[derive(Debug, Clone)]
pub struct Product {
    pub inputs: [Input; 2],
    pub k: u64,
    pub batch: u64,
    /// Whether the call can be made on a part of its batch.
    pub may_cut_batch: bool,
}

/// `count` runs of `width` bytes, or one run where `count` is 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transfer {
    pub from: u64,
    pub from_pitch: u64,
    /// An offset in the workspace.
    pub to: u64,
    pub to_pitch: u64,
    pub width: u64,
    pub count: u64,
    /// Transfers with the same slot overwrite one another.
    pub slot: usize,
    /// The leading dimension of the copy.
    pub leading: u64,
}

impl Transfer {
    /// The part of the workspace that it takes.
    pub fn room(&self) -> Range<u64> {
        let start = self.to - self.to % ALIGNMENT;
        start..start + padded((self.count - 1) * self.to_pitch + self.width)
    }
}

pub const SLOTS: usize = 3;

/// A part of an input's width.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Strip {
    pub start: u64,
    pub width: u64,
    /// Where it lies.
    pub address: u64,
    pub transfer: Option<Transfer>,
}

/// One GEMM on a strip of A and a strip of B.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub strips: [Strip; 2],
    pub items: Range<u64>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub workspace_bytes: u64,
}

impl Plan {
    pub fn transfers(&self) -> impl Iterator<Item = Transfer> {
        self.steps.iter().flat_map(|step| step.strips).filter_map(|strip| strip.transfer)
    }

    /// Lays the slots out from the far end of a workspace of `bytes`.
    pub fn mirror(&mut self, bytes: u64) {
        let strips = self.steps.iter_mut().flat_map(|step| &mut step.strips);
        for it in strips.filter_map(|strip| strip.transfer.as_mut()) {
            it.to = bytes - bytes % ALIGNMENT - it.room().end + it.to % ALIGNMENT;
        }
    }
}

impl Product {
    pub fn addresses(&self, input: &Input) -> Range<u64> {
        input.address..input.address.saturating_add(self.span(input))
    }

    /// The bytes from the first element of an input to its last.
    pub fn span(&self, input: &Input) -> u64 {
        self.span_of(input, input.width, self.batch)
    }

    fn span_of(&self, input: &Input, width: u64, batch: u64) -> u64 {
        let (rows, columns) = if input.is_k_major { (self.k, width) } else { (width, self.k) };
        let before_last_column = ((batch - 1).saturating_mul(input.stride))
            .saturating_add((columns - 1).saturating_mul(input.leading));
        before_last_column.saturating_add(rows).saturating_mul(input.element)
    }

    /// Whether cuBLAS reads an input more than once.
    pub fn rereads(&self, index: usize) -> bool {
        self.inputs[1 - index].width > TILE || self.batch > 1 && self.inputs[index].stride == 0
    }

    fn needs_copy(&self, index: usize) -> bool {
        !self.inputs[index].on_host.is_empty() && self.rereads(index)
    }

    /// How often a byte of each input would cross the link, were it on the host.
    ///
    /// Where both inputs are too large to copy whole, one is sent again for each block of the other.
    /// That is charged to the one with less on the host, so that the other comes to take it all.
    pub fn extents(&self, strip_bytes: u64, limit: u64) -> [Extent; 2] {
        let [a, b] = &self.inputs;
        let on_host = |input: &Input| input.on_host.iter().map(|it| it.end - it.start).sum::<u64>();
        let blocks = (self.span(a).min(self.span(b)) / self.batch).div_ceil((limit / 2).max(1));
        let is_wide = a.width.min(b.width) > TILE;
        let again = if is_wide { blocks.clamp(1, 1000) as u32 } else { 1 };
        let passes = if on_host(a) > on_host(b) { [1, again] } else { [again, 1] };
        std::array::from_fn(|index| {
            let input = &self.inputs[index];
            let has_strips = input.may_cut && self.batch == 1 && self.span(input) > 2 * strip_bytes;
            match passes[index] {
                _ if !self.rereads(index) => Extent::Once,
                1 if is_wide && has_strips => Extent::Overlapped,
                passes => Extent::Times(passes),
            }
        })
    }

    /// `None` where the call is best left alone, or cannot be helped in `limit` bytes of workspace.
    /// A strip is about `strip_bytes`, or more where that would be too narrow.
    pub fn plan(&self, strip_bytes: u64, limit: u64) -> Option<Plan> {
        if !self.needs_copy(0) && !self.needs_copy(1) {
            return None;
        }
        let room = |batch| {
            let copied = (0..2).filter(|&index| self.needs_copy(index)).map(|it| &self.inputs[it]);
            copied.map(|it| padded(self.span_of(it, it.width, batch))).fold(0, u64::saturating_add)
        };
        let mut group = self.batch;
        while self.may_cut_batch && group > 1 && room(group) > limit.min(4 * strip_bytes) {
            group = group.div_ceil(2);
        }
        let mut plan = Plan::default();
        for first in (0..self.batch).step_by(group as usize) {
            self.plan_items(first..self.batch.min(first + group), strip_bytes, limit, &mut plan)?;
        }
        (plan.workspace_bytes <= limit).then_some(plan)
    }

    /// Each strip of the outer input is copied once, and meets every strip of the inner.
    fn plan_items(&self, items: Range<u64>, strip: u64, limit: u64, plan: &mut Plan) -> Option<()> {
        let priority = |index: usize| {
            let input = &self.inputs[index];
            (self.needs_copy(index), input.may_cut, self.span(input))
        };
        let inner = usize::from(priority(1) > priority(0));
        let outer = 1 - inner;
        let mut outers = self.strips(outer, &items, limit / 2)?;
        let outer_bytes = place(&mut outers, 0, &[2]);
        let efficient = EFFICIENT_STRIP * self.k * self.inputs[inner].element;
        let slot_bytes = strip.max(padded(efficient)).min(limit.checked_sub(outer_bytes)? / 2);
        let mut inners = self.strips(inner, &items, slot_bytes)?;
        // What needs no copy goes first, and hides the first copy.
        inners.sort_by_key(|strip| strip.transfer.is_some());
        let input = &self.inputs[inner];
        // Cutting across columns would turn one run of bytes into many.
        if outers.len() == 1 && input.may_cut && input.is_k_major && self.batch == 1 {
            let last = inners.pop_if(|it| it.transfer.is_some() && it.width >= 2 * LAST_STRIP);
            inners.extend(last.into_iter().flat_map(|Strip { start, width, .. }| {
                let cut = start + (width - LAST_STRIP) / STRIP_UNIT * STRIP_UNIT;
                [start..cut, cut..start + width].map(|part| self.strip(input, &items, part, true))
            }));
        }
        let inner_bytes = place(&mut inners, outer_bytes, &[0, 1]);
        plan.workspace_bytes = plan.workspace_bytes.max(outer_bytes + inner_bytes);
        for &outer_strip in &outers {
            plan.steps.extend(inners.iter().map(|&inner_strip| {
                let mut strips = [outer_strip; 2];
                strips[inner] = inner_strip;
                Step { strips, items: items.clone() }
            }));
        }
        Some(())
    }

    fn strip(&self, input: &Input, items: &Range<u64>, part: Range<u64>, is_copied: bool) -> Strip {
        let (start, width) = (part.start, part.end - part.start);
        let step = if input.is_k_major { input.leading } else { 1 };
        let address = input.address + (items.start * input.stride + start * step) * input.element;
        let pitch = input.leading * input.element;
        let whole = Transfer {
            from: address,
            from_pitch: pitch,
            to: address % ALIGNMENT,
            to_pitch: pitch,
            width: self.span_of(input, width, items.end - items.start),
            count: 1,
            slot: 0,
            leading: input.leading,
        };
        let leading = width.next_multiple_of(16);
        let (to_pitch, bytes) = (leading * input.element, width * input.element);
        let rows = Transfer { to: 0, to_pitch, width: bytes, count: self.k, leading, ..whole };
        let transfer = if input.is_k_major || width == input.width { whole } else { rows };
        Strip { start, width, address, transfer: is_copied.then_some(transfer) }
    }

    fn strips(&self, index: usize, items: &Range<u64>, slot_bytes: u64) -> Option<Vec<Strip>> {
        let (input, batch) = (&self.inputs[index], items.end - items.start);
        let base = input.address + items.start * input.stride * input.element;
        let strip = |part, is_copied| self.strip(input, items, part, is_copied);
        if !self.needs_copy(index) || !input.may_cut || batch > 1 {
            return Some(vec![strip(0..input.width, self.needs_copy(index))]);
        }
        let each = input.element * if input.is_k_major { input.leading } else { self.k };
        let most = slot_bytes.saturating_sub(2 * ALIGNMENT) / each;
        let unit = [STRIP_UNIT, 16].into_iter().find(|&unit| most >= unit)?;
        let mut strips = Vec::new();
        for (run, is_copied) in runs(input, base, unit) {
            let length = run.end - run.start;
            let count = if is_copied { length.div_ceil(most / unit * unit) } else { 1 };
            let width = length.div_ceil(count).next_multiple_of(unit);
            let starts = run.clone().step_by(width as usize);
            strips.extend(starts.map(|start| strip(start..run.end.min(start + width), is_copied)));
        }
        Some(strips)
    }
}

/// Parts of an input's width in order, each with whether it is to be copied.
fn runs(input: &Input, base: u64, unit: u64) -> Vec<(Range<u64>, bool)> {
    if !input.is_k_major {
        return vec![(0..input.width, true)];
    }
    let bytes = unit * input.leading * input.element;
    let mut runs: Vec<(Range<u64>, bool)> = Vec::new();
    let mut done = 0;
    for part in &input.on_host {
        let start = part.start.saturating_sub(base) / bytes * unit;
        let end = (part.end.saturating_sub(base).div_ceil(bytes) * unit).min(input.width);
        if end <= done.max(start) {
            continue;
        }
        // A narrow gap is quicker to copy with its neighbours than to multiply alone.
        let is_near = start < done + EFFICIENT_STRIP;
        match runs.last_mut() {
            Some((last, _)) if is_near => last.end = end,
            _ if is_near => runs.push((done..end, true)),
            _ => runs.extend([(done..start, false), (start..end, true)]),
        }
        done = end;
    }
    match runs.last_mut() {
        Some((last, _)) if input.width < done + EFFICIENT_STRIP => last.end = input.width,
        _ => runs.push((done..input.width, false)),
    }
    runs
}

fn padded(bytes: u64) -> u64 {
    bytes.saturating_add(2 * ALIGNMENT) / ALIGNMENT * ALIGNMENT
}

/// Gives the transfers these slots in turn, from `offset` on, and gives the bytes that they take.
fn place(strips: &mut [Strip], offset: u64, slots: &[usize]) -> u64 {
    let mut transfers: Vec<_> = strips.iter_mut().filter_map(|it| it.transfer.as_mut()).collect();
    let slot_bytes = transfers.iter().map(|it| it.room().end).max().unwrap_or(0);
    for (index, transfer) in transfers.iter_mut().enumerate() {
        let turn = index % slots.len();
        transfer.slot = slots[turn];
        transfer.to += offset + turn as u64 * slot_bytes;
    }
    slot_bytes.saturating_mul(transfers.len().min(slots.len()) as u64)
}
