//! A function's control-flow graph, its loops, how often they run and the paths through them, for any
//! instruction set.

pub mod body;
pub mod cache;
pub mod callee;
pub mod calls;
mod constants;
pub mod estimate;
mod facts;
pub mod graph;
pub mod invariants;
pub mod loops;
pub mod paths;
mod ranges;
mod terms;

pub use constants::MAX_TABLE_ENTRIES;
