//! `managed-tiled`: panels of managed matrices, prefetched while others are multiplied.
//!
//! Pages move whole and columns are contiguous, so every piece is a run of whole columns: a panel of
//! B and C, and a chunk of A. The driver evicts in order of arrival and cannot see what is still in
//! use, so each piece is sent to the host after its last GEMM, before another needs its room.

use super::matrices::{Matrices, chunk};
use crate::placement::managed::Managed;
use crate::placement::{self, Allocated, Job, Launch, Movement, Placement};
use oversub_model::{Case, Shape};
use oversub_runtime::cuda::{Block, Context, Error, Event, Result, Side, View};
use oversub_runtime::gemm::tiling::{Operand, Part};

/// Longer pieces are multiples of this many columns, which suits cuBLAS's tiles.
const ALIGNED_COLUMNS: u64 = 128;
/// Even where all fits, C is cut into this many panels, so that moving overlaps multiplying.
const FEWEST_PANELS: u64 = 4;
/// Cutting a smaller panel costs more in calls than it overlaps.
const SMALL_PANEL: u64 = 8 << 20;

pub(crate) fn start(job: Job<'_>) -> Allocated<'_> {
    if job.case.workload.is_steady() {
        return placement::managed_pieces::start(job);
    }
    let Job { context, case, .. } = job;
    let plan = Plan::of(case, context.workspace_budget()?)
        .ok_or(Error::OutOfMemory { call: "the tile planner", bytes: case.bytes() })?;
    let sum = || Block::device(&context.gpu, 4 * case.shape.m * plan.width);
    let sum = plan.sums_in_f32.then(sum).transpose()?;
    let event = || Event::new(&context.gpu);
    let (ended, left) = (event()?, [event()?, event()?]);
    Ok(Box::new(Tiled { job, plan, managed: Managed::prefetching(job)?, sum, ended, left }))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Plan {
    /// Columns in a panel of B and of C.
    width: u64,
    /// Columns in a chunk of A. If that is all of them, A stays for all the panels.
    depth: u64,
    /// Whether 16-bit products are summed over chunks, which must not round each time.
    sums_in_f32: bool,
    /// Whether there is room for the inputs to stay for good.
    fits: bool,
}

/// One GEMM.
#[derive(Clone, Copy)]
struct Step {
    /// A's chunk.
    a: Part,
    /// C's panel, and so B's.
    c: Part,
}

impl Plan {
    /// Two steps' pieces, one in use and one on its way, fit in `room` together.
    fn of(case: Case, room: u64) -> Option<Self> {
        let (Shape { m, n, k }, element) = (case.shape, case.dtype.bytes());
        let (fits, column) = (case.bytes() <= room, (k + m) * element);
        let kept = (m * k).saturating_mul(element * case.batch.min(2));
        let keeps_a = fits || kept <= room / 4 * 3 && 2 * column <= room - kept;
        let depth = if keeps_a { k } else { (room / 8 / (m * element)).min(k) };
        let sums_in_f32 = element == 2 && depth < k;
        let for_panels = if keeps_a { room - kept } else { room / 4 * 3 };
        let fitting = for_panels / (2 * column + u64::from(sums_in_f32) * 4 * m);
        let wanted = n.div_ceil(FEWEST_PANELS).max(SMALL_PANEL / column).min(n);
        let width = if fits { wanted } else { wanted.min(fitting) };
        let [width, depth] = [(width, n), (depth, k)].map(|(most, all)| match most {
            _ if most == all || most < ALIGNED_COLUMNS => most,
            _ => most - most % ALIGNED_COLUMNS,
        });
        (width > 0 && depth > 0).then_some(Self { width, depth, sums_in_f32, fits })
    }

    fn steps(self, Case { shape, batch, .. }: Case) -> impl Iterator<Item = Step> {
        let cut = move |operand: Operand, item, most: u64| {
            let whole = operand.whole(shape, item);
            let starts = (0..whole.columns).step_by(most as usize);
            starts.map(move |column| Part {
                column,
                columns: most.min(whole.columns - column),
                ..whole
            })
        };
        let panels = (0..batch).flat_map(move |item| cut(Operand::C, item, self.width));
        panels.flat_map(move |c| cut(Operand::A, c.item, self.depth).map(move |a| Step { a, c }))
    }
}

impl Step {
    /// Its pieces, each with whether this is the first and whether the last step of its stay.
    fn pieces(self, Shape { n, k, .. }: Shape) -> [(Operand, Part, [bool; 2]); 3] {
        let Self { a, c } = self;
        let of_panel = [a.column == 0, a.column + a.columns == k];
        let of_a =
            if a.columns == k { [c.column == 0, c.column + c.columns == n] } else { [true; 2] };
        [
            (Operand::A, a, of_a),
            (Operand::B, Part { rows: k, ..c }, of_panel),
            (Operand::C, c, of_panel),
        ]
    }
}

struct Tiled<'a> {
    job: Job<'a>,
    plan: Plan,
    managed: Managed<'a>,
    /// A panel of C in `f32`.
    sum: Option<Block>,
    /// Passes a step from each stream to the next.
    ended: Event,
    /// When the pieces of the last two steps had gone to the host.
    left: [Event; 2],
}

impl Tiled<'_> {
    fn view(&self, operand: Operand, part: Part) -> Result<View<'_>> {
        Matrices(self.job.case, &self.managed.blocks).part(operand, part)
    }

    fn multiply(&self, Step { a, c }: Step) -> Result<()> {
        let Job { case, context, .. } = self.job;
        let b = Part { row: a.column, rows: a.columns, ..c };
        let views =
            [self.view(Operand::A, a)?, self.view(Operand::B, b)?, self.view(Operand::C, c)?];
        let mut gemm = chunk(case, a.column, views);
        let Some(sum) = &self.sum else { return context.blas.gemm(gemm) };
        let sum = sum.view(0, 4 * c.rows, c.columns, 4 * c.rows)?;
        // The old C is added when the sum is narrowed.
        (gemm.c, gemm.wide, gemm.beta) = (sum, true, if a.column == 0 { 0.0 } else { 1.0 });
        context.blas.gemm(gemm)?;
        if a.column + a.columns < case.shape.k {
            return Ok(());
        }
        let beta = case.workload.scalars().1;
        context.narrow(case.dtype)?.run(&context.blas.stream, sum, views[2], beta)
    }
}

impl Placement for Tiled<'_> {
    fn host(&mut self) -> &mut [Block] {
        self.managed.host()
    }

    fn scrub(&mut self) -> Result<()> {
        self.managed.scrub()
    }

    fn run(&mut self, _: &Launch) -> Result<()> {
        let Job { case, context: Context { gpu, blas, inward, outward, .. }, .. } = self.job;
        // The waits below know nothing of the pass before.
        gpu.settle()?;
        for (step, left) in self.plan.steps(case).zip(self.left.iter().cycle()) {
            let (mut arriving, mut leaving) = (Vec::new(), Vec::new());
            inward.wait_for(left)?;
            for (operand, part, [arrives, leaves]) in step.pieces(case.shape) {
                let (view, is_c) = (self.view(operand, part)?, operand == Operand::C);
                if arrives && is_c && !case.workload.reads_c() {
                    inward.discard(view)?;
                }
                arriving.extend(arrives.then_some(view));
                if leaves && (is_c || !self.plan.fits) {
                    leaving.extend(view.up_to_its_last_page());
                }
            }
            inward.prefetch_batch(&arriving, Side::Device)?;
            inward.record(&self.ended)?;
            blas.stream.wait_for(&self.ended)?;
            self.multiply(step)?;
            blas.stream.record(&self.ended)?;
            outward.wait_for(&self.ended)?;
            outward.prefetch_batch(&leaving, Side::Host)?;
            outward.record(left)?;
        }
        Ok(())
    }

    fn movement(&self) -> Movement {
        if self.plan.fits { Movement::OnDemand } else { Movement::EveryTime }
    }

    fn detail(&self) -> String {
        format!("tiles {}x{}x{}", self.job.case.shape.m, self.plan.width, self.plan.depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oversub_model::{Dtype, Strategy};

    #[test]
    fn few_steps_do_all_the_work_and_two_of_them_always_fit() {
        let room = 15 << 28;
        for (dtype, n, batch) in [
            (Dtype::F32, 19200, 1),
            (Dtype::F32, 26880, 1),
            (Dtype::F32, 37760, 1),
            (Dtype::Bf16, 53504, 1),
            (Dtype::F64, 9001, 5),
            (Dtype::F16, 30000, 2),
        ] {
            let case = Case { batch, ..Case::new(Strategy::ManagedTiled, dtype, Shape::square(n)) };
            let plan = Plan::of(case, room).unwrap();
            let (mut held, mut left_last, mut volume) =
                (u64::from(plan.sums_in_f32) * 4 * n * plan.width, 0, 0);
            for step in plan.steps(case) {
                let bytes = |when: usize| -> u64 {
                    let pieces = step.pieces(case.shape).into_iter().filter(|piece| piece.2[when]);
                    pieces.map(|(_, part, _)| part.rows * part.columns * dtype.bytes()).sum()
                };
                held += bytes(0);
                assert!(held <= room, "{case:?}: {plan:?}");
                held -= std::mem::replace(&mut left_last, bytes(1));
                volume += step.a.rows * step.a.columns * step.c.columns;
            }
            assert_eq!(volume, batch * n * n * n);
            assert!(plan.steps(case).count() < 150, "{case:?}: {plan:?}");
        }
    }
}
