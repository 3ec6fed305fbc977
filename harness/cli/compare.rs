use super::exit::Exit;

#[derive(Debug, clap::Args)]
pub(super) struct Args {}

pub(super) fn execute(_args: Args) -> anyhow::Result<Exit> {
    anyhow::bail!("compare is not built yet")
}
