//! Standard output, standard error, and the files that were asked for.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anstream::ColorChoice;
use anyhow::Context;
use owo_colors::OwoColorize;

/// Whether the reader of standard output is still there.
#[derive(PartialEq, Eq)]
pub enum Pipe {
    Open,
    Closed,
}

pub fn print(bytes: &[u8]) -> anyhow::Result<Pipe> {
    send(io::stdout().lock(), bytes)
}

/// Prints text whose colours are dropped where they are not wanted.
pub fn print_styled(text: &str) -> anyhow::Result<Pipe> {
    match anstream::AutoStream::choice(&io::stdout()) {
        // The stream would strip them too, but with a write for each line.
        ColorChoice::Never => print(anstream::adapter::strip_str(text).to_string().as_bytes()),
        _ => send(anstream::stdout().lock(), text.as_bytes()),
    }
}

fn send(mut stdout: impl Write, bytes: &[u8]) -> anyhow::Result<Pipe> {
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(Pipe::Open),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Pipe::Closed),
        Err(error) => Err(error).context("can't write to standard output"),
    }
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    fs::write(path, bytes).with_context(|| {
        format!("can't write {}; name a file in a folder that exists and has room", path.display())
    })
}

pub fn error(message: impl Display) {
    tell(format_args!("{} {message}", "error:".red().bold()));
}

pub fn warning(message: impl Display) {
    tell(format_args!("{} {message}", "warning:".yellow().bold()));
}

/// A line like those of cargo's progress.
pub fn status(verb: &str, message: impl Display) {
    tell(format_args!("{:>12} {message}", verb.green().bold()));
}

fn tell(line: impl Display) {
    // There is nowhere to report a failure to.
    anstream::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}
