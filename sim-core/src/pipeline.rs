//! The pipeline, cycle by cycle.

use std::borrow::Cow;

use crate::addresses::mix;
use crate::back_end::Renamer;
use crate::front_end::{self, Ideal, Supply};
use crate::graph::Graph;
use crate::observer::{Observer, Time};
use crate::program::Program;
use crate::steady_state::{Iteration, SteadyState};
use crate::{
    Block, Error, Lift, MAX_CYCLES, MAX_ITERATIONS, MAX_RUN_CYCLES, MAX_RUN_UOPS, MAX_UOPS,
    Machine, Options, Outcome, PortChoice, bounds,
};

/// Runs `block` on `machine` until its throughput is known.
pub fn simulate(machine: &Machine, block: &Block, options: &Options) -> Result<Outcome, Error> {
    run(machine, block, options, &mut ())
}

struct Pipeline<'a> {
    now: Time,
    supply: &'a Supply,
    /// The front end's next cycle.
    next_delivery: usize,
    /// Uops in the uop queue.
    queued: u32,
    renamer: Renamer<'a>,
    steady_state: SteadyState<'a>,
}

impl Pipeline<'_> {
    /// The stages run last to first, so that a uop takes a cycle to pass each.
    #[inline]
    fn cycle(&mut self, observer: &mut impl Observer) {
        let front_end = self.next_delivery as u64;
        self.renamer.cycle(self.now, &mut self.queued, observer, |iteration| {
            self.steady_state
                .add(Iteration { state: mix(iteration.state, front_end), ..iteration });
        });
        if self.queued <= self.supply.runs_up_to {
            let delivery = self.supply.cycles[self.next_delivery];
            self.queued += delivery.uops;
            self.next_delivery += 1;
            if self.next_delivery == self.supply.cycles.len() {
                self.next_delivery = self.supply.repeat_from;
            }
            observer.delivered(self.now, delivery);
        }
        self.now += 1;
    }
}

pub(crate) fn run<O: Observer>(
    machine: &Machine,
    block: &Block,
    options: &Options,
    observer: &mut O,
) -> Result<Outcome, Error> {
    check(machine, block, options)?;
    let machine = &*lifted(machine, options.lift.as_ref());
    let mut graph = Graph::new(machine, block, options.lift.as_ref());
    let program = Program::new(machine, block, &graph, options.lift.as_ref());
    graph.eliminate_moves(machine);
    let supply = front_end::supply(machine, block, options, Ideal::Nothing);
    let floor = || {
        options.lift.as_ref().map_or_else(
            || bounds::floor(machine, block, &graph, &program, &supply, options),
            |_| 0.0,
        )
    };
    let mut pipeline = Pipeline {
        now: 0,
        supply: &supply,
        next_delivery: 0,
        queued: 0,
        renamer: Renamer::new(machine, &program, options),
        steady_state: SteadyState::new(options, &floor),
    };
    let outcome = loop {
        pipeline.cycle(observer);
        if let Some(outcome) = &pipeline.steady_state.outcome {
            break outcome.clone();
        }
        limit(
            "the number of cycles that the run needs",
            pipeline.now as u64,
            MAX_RUN_CYCLES.into(),
        )?;
    };
    // An observer is to see the steady state's last cycles as they would be in an endless run.
    while O::LISTENS && pipeline.now < outcome.cycles.end as Time {
        pipeline.cycle(observer);
    }
    Ok(outcome)
}

#[inline]
pub(crate) fn limit(what: &'static str, value: u64, limit: u64) -> Result<(), Error> {
    if value <= limit { Ok(()) } else { Err(Error::Limit { what, value, limit }) }
}

/// Refuses what can't be simulated, before any time is spent on it.
pub(crate) fn check(machine: &Machine, block: &Block, options: &Options) -> Result<(), Error> {
    machine.validate()?;
    if block.instructions.iter().all(|instruction| instruction.decoded_uops() == 0) {
        return Err(Error::Empty);
    }
    let uops = || block.instructions.iter().flat_map(|instruction| &instruction.uops);
    let all_ports = machine.all_ports();
    if !uops().all(|uop| uop.ports.is_subset(all_ports)) {
        let problem = "lacks a port that one of the uops needs".into();
        return Err(Error::Machine { key: "ports", problem });
    }
    let count = uops().count() as u64;
    limit("the number of uops in the block", count, MAX_UOPS as u64)?;
    limit(
        "the minimum number of iterations",
        options.min_iterations.into(),
        MAX_ITERATIONS.into(),
    )?;
    limit("the minimum number of cycles", options.min_cycles.into(), MAX_CYCLES.into())?;
    limit("the number of uops to simulate", count * u64::from(options.min_iterations), MAX_RUN_UOPS)
}

/// The machine without the limit, where that is one of its own.
fn lifted<'a>(machine: &'a Machine, lift: Option<&Lift>) -> Cow<'a, Machine> {
    let mut machine = Cow::Borrowed(machine);
    match lift {
        Some(Lift::IssueWidth) => {
            let machine = machine.to_mut();
            machine.issue_width *= 2;
            machine.retire_width *= 2;
            machine.moves_per_cycle = machine.moves_per_cycle.map(|moves| 2 * moves);
            machine.issue_fetch_blocks *= 2;
            machine.issue_limits.iter_mut().for_each(|limit| limit.count *= 2);
        }
        Some(Lift::PortChoice) => {
            let machine = machine.to_mut();
            machine.port_choice = PortChoice::Earliest;
            machine.alternating_ports.clear();
        }
        Some(Lift::Window) => {
            let machine = machine.to_mut();
            let buffers = [
                &mut machine.reorder_buffer,
                &mut machine.scheduler,
                &mut machine.coprocessor_queue,
                &mut machine.load_queue,
                &mut machine.store_queue,
                &mut machine.integer_registers,
                &mut machine.vector_registers,
            ];
            let parts = machine.schedulers.iter_mut().map(|part| &mut part.size);
            buffers.into_iter().chain(parts).for_each(|size| *size *= 4);
        }
        _ => {}
    }
    machine
}
