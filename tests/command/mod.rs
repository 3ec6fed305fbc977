//! Running the commands that need no GPU.

use std::path::Path;
use std::process::Command;

/// The exit code, standard output and standard error of a command split at spaces, run in `dir`.
pub fn oversub(dir: &Path, command: &str) -> (i32, String, String) {
    let mut program = Command::new(env!("CARGO_BIN_EXE_oversub"));
    let output = program.args(command.split(' ')).current_dir(dir).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}
