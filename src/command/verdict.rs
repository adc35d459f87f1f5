//! What went wrong beside a report, and the exit status that follows.

use anyhow::bail;
use itertools::Itertools;

use super::output;
use crate::cli::CargoFlags;
use crate::exit::Exit;
use crate::report::{Measurement, Report, Status};

/// The warnings of a survey that are printed without `--verbose`.
const SHOWN: usize = 5;

/// A CPU that can't run a loop is a marked cell among others, but an error on its own.
pub fn refuse_if_empty_handed(report: &Report) -> anyhow::Result<()> {
    // What a survey left unsimulated may well run.
    if report.loops().any(|(_, code)| code.results.is_empty()) {
        return Ok(());
    }
    let mut errors = report.loops().flat_map(|(_, code)| &code.results).map(|r| r.error());
    match errors.next() {
        Some(Some(first)) if errors.all(|error| error.is_some()) => bail!("{first}"),
        _ => Ok(()),
    }
}

/// In a survey no one asked for any one function, so its problems are only warnings.
pub fn give(report: &Report, is_survey: bool, flags: &CargoFlags) -> Exit {
    let problems = problems(report);
    if !is_survey {
        problems.iter().for_each(output::error);
    } else if !flags.quiet {
        let is_whole = flags.verbose > 0 || problems.len() <= SHOWN + 1;
        problems.iter().take(if is_whole { usize::MAX } else { SHOWN }).for_each(output::warning);
        if !is_whole {
            output::warning(format_args!("and {} more, which -v lists", problems.len() - SHOWN));
        }
    }
    let changes = report.comparison.iter().flat_map(|comparison| &comparison.changes);
    let vanished = changes.filter(|change| change.status == Status::Vanished);
    for name in vanished.map(|change| &change.name).dedup() {
        output::warning(format_args!("the loop of {name} has vanished since the baseline"));
    }
    for exceeded in &report.exceeded {
        output::error(&exceeded.message);
    }
    if !report.exceeded.is_empty() {
        Exit::Exceeded
    } else if is_survey || problems.is_empty() {
        Exit::Done
    } else {
        Exit::Error
    }
}

fn problems(report: &Report) -> Vec<String> {
    let mut problems = Vec::new();
    for (function, code) in report.loops() {
        let name = function.name_of(code);
        if report.cases_of(function, code).next().is_none() {
            let error = code.results.iter().find_map(|result| result.error());
            problems.extend(error.map(|error| format!("{name}: {error}")));
        }
        if let Some(Measurement::Failed { error }) = &code.measurement {
            problems.push(format!("{name} was not measured: {error}"));
        }
    }
    problems.extend(report.failures.iter().map(|f| format!("{}: {}", f.name, f.reason)));
    problems
}
