//! The flags that say what to analyse.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;

use super::CargoFlags;

/// What to analyse.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "What to analyse")]
pub struct Selection {
    /// A function (`dot`, `Matrix::mul`, `sum::<f32>`), or lines (`src/lib.rs:42`,
    /// `src/lib.rs:40-55`). A number after a name picks one of several matches. With none, every
    /// function of the package
    #[arg(value_name = "FUNCTION")]
    pub functions: Vec<String>,

    /// The code between `// mca:begin NAME` and `// mca:end`
    #[arg(long, value_name = "NAME")]
    pub region: Vec<String>,

    /// Every function, as when none is named
    #[arg(long, conflicts_with_all = ["functions", "region"])]
    pub everything: bool,

    /// An object, archive, executable, shared library or assembly file (`-` reads standard input)
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,

    /// The file is bare machine code
    #[arg(long, requires = "file", conflicts_with_all = ["functions", "region"])]
    pub raw: bool,

    /// The code between IACA's markers in the file
    #[arg(long, requires = "file", conflicts_with_all = ["functions", "region"])]
    pub iaca_markers: bool,

    /// Which of the function's loops: a number, `all` or `hot`
    #[arg(long = "loop", value_name = "N", default_value = "hot")]
    pub loops: LoopChoice,

    /// Which path through a loop with branches [default: the likeliest, 0]
    #[arg(long, value_name = "N")]
    pub path: Option<usize>,

    /// Leave called functions out of the path
    #[arg(long)]
    pub no_follow_calls: bool,

    /// Print function names with their hashes
    #[arg(long)]
    pub full_name: bool,

    /// Write the loop for another tool instead of analysing it: `bin`, `obj` or `asm`, to
    /// standard output or, as in `obj=loop.o`, to a file
    #[arg(long, value_name = "KIND[=FILE]")]
    pub emit: Option<Emit>,

    #[command(flatten)]
    pub cargo: CargoFlags,
}

impl Selection {
    /// Whether no function, line or region is named.
    pub fn names_nothing(&self) -> bool {
        self.functions.is_empty() && self.region.is_empty()
    }
}

/// Which of a function's loops to analyse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoopChoice {
    #[default]
    Hot,
    All,
    Index(usize),
}

impl FromStr for LoopChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "hot" => Ok(Self::Hot),
            "all" => Ok(Self::All),
            number => number
                .trim_start_matches('#')
                .parse()
                .map(Self::Index)
                .or(Err("expected a loop's number, `all` or `hot`")),
        }
    }
}

/// What `--emit` writes, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Emit {
    pub kind: EmitKind,
    /// `None` is standard output.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EmitKind {
    /// Bare machine code.
    Bin,
    /// An ELF object.
    Obj,
    /// Assembly.
    Asm,
}

impl FromStr for Emit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, file) = text.split_once('=').unwrap_or((text, "-"));
        let kind = match kind.to_ascii_lowercase().as_str() {
            "bin" => EmitKind::Bin,
            "obj" => EmitKind::Obj,
            "asm" => EmitKind::Asm,
            _ => return Err("expected `bin`, `obj` or `asm`, and then `=FILE` if you like"),
        };
        Ok(Self { kind, file: (file != "-").then(|| file.into()) })
    }
}
