//! Where a workload's buffers live, and how they move. A placement knows no workload.

// Every file here is a module, so a new strategy needs only its file and its row in the table.
automod::dir!(pub(crate) "harness/placement");

pub(crate) use pieces::Piece;

use oversub_model::{Case, ManagedLimit, Rates};
use oversub_runtime::cuda::{Block, Context, Gpu, Result};
use std::sync::Arc;

/// A case, with all that a strategy may know about it.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub context: &'a Context,
    pub case: Case,
    pub managed: ManagedLimit,
    pub rates: Rates,
}

/// All that a placement sees of a workload's code. Its buffers are in the order of `Case::buffers`.
pub(crate) struct Launch<'a> {
    /// `Case::units`.
    pub units: u64,
    /// Queues part of a pass. The piece with unit 0 comes first, and the rest in any order.
    pub piece: &'a dyn Fn(&[Block], Piece) -> Result<()>,
}

impl Launch<'_> {
    /// Queues one pass on the compute stream.
    pub fn whole(&self, buffers: &[Block]) -> Result<()> {
        (self.piece)(buffers, Piece::in_place(0, self.units))
    }
}

/// What a strategy's function in the table returns.
pub(crate) type Allocated<'a> = Result<Box<dyn Placement + 'a>>;

/// One case's memory. Dropping it frees everything. The steps only queue work.
pub(crate) trait Placement {
    /// The buffers that the CPU writes and reads.
    fn host(&mut self) -> &mut [Block];

    /// Destroys whatever the device still holds of them, so that a sample starts cold.
    fn scrub(&mut self) -> Result<()> {
        Ok(())
    }

    fn load(&mut self) -> Result<()> {
        Ok(())
    }

    /// One pass of the workload.
    fn run(&mut self, workload: &Launch) -> Result<()>;

    fn store(&mut self) -> Result<()> {
        Ok(())
    }

    fn movement(&self) -> Movement;

    /// Bytes copied in and out since `scrub`, where we do the copying.
    fn moved(&self) -> Option<(u64, u64)> {
        None
    }

    /// How many settings there are to try, of which the fastest is measured.
    fn variants(&self) -> usize {
        1
    }

    fn choose(&mut self, _variant: usize) -> Result<()> {
        Ok(())
    }

    fn detail(&self) -> String {
        String::new()
    }
}

/// When a placement's data crosses the link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Movement {
    /// In `load` and `store`, but for what does not fit.
    Staged,
    /// When a pass finds it missing, after which it stays if there is room.
    OnDemand,
    /// All of it, in every pass.
    EveryTime,
}

impl Job<'_> {
    pub fn allocate(&self, block: impl Fn(&Arc<Gpu>, u64) -> Result<Block>) -> Result<Vec<Block>> {
        self.case.buffers().iter().map(|buffer| block(&self.context.gpu, buffer.bytes)).collect()
    }
}
