//! What runs on the buffers. A workload knows no placement; `model` has its buffers and its `Work`.

// Every file here is a module, so a new workload needs only its file and its row in the table.
automod::dir!(pub(crate) "harness/workload");
pub(crate) mod gemm;

use crate::placement::Piece;
use oversub_model::{Case, Dtype, SizeUnit, Workload, workload_table};
use oversub_runtime::cuda::{Block, Context, Error, Result};

/// One case's data, code and check. Buffers are in the order of `Case::buffers`.
pub(crate) trait Benchmark {
    /// Queues part of a pass on the compute stream. The piece with unit 0 comes first.
    fn launch(&self, buffers: &[Block], piece: Piece) -> Result<()>;

    /// Writes a buffer that the workload reads.
    fn fill(&self, buffer: usize, bytes: &mut [u8], dtype: Dtype) {
        values::write(bytes, buffer, dtype);
    }

    /// What is wrong with the buffers after `passes` passes, if anything is.
    fn check(&mut self, buffers: &mut [Block], passes: u32) -> Result<Option<String>>;
}

/// What a workload's function in the table returns.
pub(crate) type Started<'a> = Result<Box<dyn Benchmark + 'a>>;

/// Host memory that the check takes.
pub(crate) fn check_bytes(case: Case) -> u64 {
    match case.workload.properties().size {
        SizeUnit::Bytes(_) => 0,
        SizeUnit::Weights => gemv::check_bytes(case.shape),
        SizeUnit::Matrices => gemm::Reference::bytes(case),
    }
}

fn no_kernel(_: &Context, _: Case) -> Started<'_> {
    Err(Error::Unsupported("oversub has no kernel for this workload"))
}

macro_rules! dispatch {
    ($($variant:ident = $name:literal, $($start:ident)::+, $description:literal $row:tt)+) => {
        /// Starts a case, by the function in its workload's row.
        pub(crate) fn start(context: &Context, case: Case) -> Started<'_> {
            if let SizeUnit::Bytes(unit) = case.workload.properties().size
                && !case.bytes().is_multiple_of(unit)
            {
                return Err(Error::Unsupported("its kernel takes only whole rows"));
            }
            match case.workload { $(Workload::$variant => $($start)::+(context, case),)+ }
        }
    };
}
workload_table!(dispatch);
