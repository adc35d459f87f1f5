//! A cycle-level simulator of an out-of-order core.
//!
//! A [`Block`] of uops and a [`Machine`] go in; the cycles of one iteration in the steady state
//! come out. The crate knows no instruction set and no CPU by name: `cargo-mca-models` makes both
//! inputs from machine code. Every load hits the first-level cache and every branch is predicted.
//!
//! ```
//! use mca_sim::{Block, Instruction, Machine, Options, Output, Reg, Repeat, Uop};
//!
//! let machine = Machine { ports: vec!["p0".into(), "p1".into()], ..Machine::default() };
//! let square = Uop {
//!     ports: machine.port_set("p1").unwrap(),
//!     inputs: [Reg::integer(0).into()].into_iter().collect(),
//!     outputs: [Output { reg: Reg::integer(0), latency: 3 }].into_iter().collect(),
//!     ..Uop::default()
//! };
//! let instruction = Instruction { length: 4, uops: vec![square].into(), ..Default::default() };
//! let block = Block { instructions: vec![instruction], repeat: Repeat::Unrolled };
//!
//! let outcome = mca_sim::simulate(&machine, &block, &Options::default())?;
//! assert_eq!(outcome.cycles_per_iteration, 3.0);
//! # Ok::<(), mca_sim::Error>(())
//! ```

#![warn(missing_docs)]

mod addresses;
mod alignment;
mod back_end;
mod block;
mod bounds;
mod effects;
mod forwarding;
mod front_end;
mod graph;
mod grouping;
mod machine;
mod observer;
mod options;
mod pipeline;
mod program;
mod recorder;
mod steady_state;
mod trace;
mod units;

pub use addresses::walk;
pub use block::*;
pub use bounds::{Bounds, Chain, bounds, latency};
pub use effects::*;
pub use graph::{Dependency, UopId, Via, dependencies};
pub use machine::{IssueLimit, Machine, MoveElimination, PortChoice, Scheduler};
pub use options::*;
pub use pipeline::{simulate, simulate_moved};
pub use recorder::trace;
pub use trace::*;
pub use units::*;
