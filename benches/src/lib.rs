//! What the benchmarks share: the binary, a served world, medians and tables.

mod served;
mod table;

use std::{
    env,
    error::Error,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

pub use served::Served;
pub use table::Table;

/// A benchmark stops at its first failure.
pub type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// The `workon` binary: `WORKON_BIN`, or else a release build, which is brought up to date.
pub fn binary() -> Result<PathBuf> {
    if let Some(path) = env::var_os("WORKON_BIN") {
        return Ok(std::path::absolute(path)?);
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--package", "workon-cli", "--message-format", "json"]);
    let (_, messages) = timed(cargo.current_dir(env!("CARGO_MANIFEST_DIR")))?;
    let executable = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    Ok(messages.lines().find_map(executable).ok_or("cargo built no binary; set WORKON_BIN")?)
}

/// Runs a command that must succeed, and gives how long it took and its stdout.
pub fn timed(command: &mut Command) -> Result<(Duration, String)> {
    let began = Instant::now();
    let output = command.output()?;
    let (took, stdout) = (began.elapsed(), String::from_utf8(output.stdout)?);
    if !output.status.success() {
        let (program, stderr) = (command.get_program(), String::from_utf8_lossy(&output.stderr));
        return Err(format!("{} failed: {stdout}{stderr}", program.display()).into());
    }
    Ok((took, stdout))
}

/// The middle one of some times. There must be at least one.
pub fn median(times: &[Duration]) -> Duration {
    percentile(times, 50)
}

/// The least of the times that this many in a hundred do not exceed. There must be at least one.
pub fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted[(times.len() * percent).div_ceil(100).max(1) - 1]
}

/// A time in milliseconds, for a table.
pub fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}
