//! The pipeline, cycle by cycle.

use std::borrow::Cow;
use std::cell::OnceCell;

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

/// As [`simulate`], with the code moved up by each of these numbers of bytes. Placements that look the
/// same from behind the front end are run once.
pub fn simulate_moved(
    machine: &Machine,
    block: &Block,
    shifts: &[u64],
    options: &Options,
) -> Result<Vec<Outcome>, Error> {
    let mut experiment = Experiment::new(machine, block, options)?;
    let (mut placements, mut outcomes) = (Vec::new(), Vec::<Outcome>::new());
    for &shift in shifts {
        let placement = experiment.place(shift);
        outcomes.push(match placements.iter().position(|earlier| *earlier == placement) {
            Some(earlier) => outcomes[earlier].clone(),
            None => experiment.run(&placement.0, &mut ())?,
        });
        placements.push(placement);
    }
    Ok(outcomes)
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
    let mut experiment = Experiment::new(machine, block, options)?;
    let (supply, _) = experiment.place(0);
    experiment.run(&supply, observer)
}

/// A block that is ready to run, wherever it lies.
struct Experiment<'a> {
    machine: Cow<'a, Machine>,
    block: &'a Block,
    options: &'a Options,
    graph: Graph<'a>,
    program: Program,
    /// The part of the floor that doesn't depend on the placement.
    back_end_floor: OnceCell<f64>,
}

impl<'a> Experiment<'a> {
    fn new(machine: &'a Machine, block: &'a Block, options: &'a Options) -> Result<Self, Error> {
        check(machine, block, options)?;
        let lift = options.lift.as_ref();
        let machine = lifted(machine, lift);
        let mut graph = Graph::new(&machine, block, lift);
        let program = Program::new(&machine, block, &graph, lift);
        graph.eliminate_moves(&machine);
        Ok(Self { machine, block, options, graph, program, back_end_floor: OnceCell::new() })
    }

    /// Moves the code, and returns all that the back end can tell of where it is.
    fn place(&mut self, shift: u64) -> (Supply, Vec<[bool; 2]>) {
        let Self { machine, block, options, program, .. } = self;
        let supply = front_end::supply(machine, block, shift, options, Ideal::Nothing);
        (supply, program.place(machine, block, shift))
    }

    /// The cycles that no endless run can beat.
    fn floor(&self, supply: &Supply) -> f64 {
        let Self { machine, block, options, graph, program, .. } = self;
        if options.lift.is_some() {
            return 0.0;
        }
        let back_end = self
            .back_end_floor
            .get_or_init(|| bounds::back_end_floor(machine, block, graph, program));
        back_end.max(bounds::front_end_floor(machine, block, program, supply, options))
    }

    fn run<O: Observer>(&self, supply: &Supply, observer: &mut O) -> Result<Outcome, Error> {
        let floor = || self.floor(supply);
        let mut pipeline = Pipeline {
            now: 0,
            supply,
            next_delivery: 0,
            queued: 0,
            renamer: Renamer::new(&self.machine, &self.program, self.options),
            steady_state: SteadyState::new(self.options, &floor),
        };
        let outcome = loop {
            pipeline.cycle(observer);
            if let Some(outcome) = &pipeline.steady_state.outcome {
                break outcome.clone();
            }
            observer.has_room(pipeline.now)?;
            limit(
                "the number of cycles that the run needs",
                pipeline.now as u64,
                MAX_RUN_CYCLES.into(),
            )?;
        };
        // An observer is to see the steady state's last cycles as they would be in an endless run.
        while O::LISTENS && pipeline.now < outcome.cycles.end as Time {
            observer.has_room(pipeline.now)?;
            pipeline.cycle(observer);
        }
        Ok(outcome)
    }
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
